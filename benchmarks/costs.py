"""Scaling, memory, the cost to a training loop, and the import."""

import compileall
import statistics
import subprocess
import sys
import time
from functools import partial

import numpy as np

import tbwriter
from benchmarks import harness, loops
from benchmarks.harness import KEYS, POINTS, TAGS, at_most, value_at

# Unlike `ru_maxrss`, Linux's VmHWM does not start from the parent process's peak.
PEAK = """
import re, sys, tbwriter
from tbwriter import *
def peak():
    return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e6
base = peak()
"""


def figures(script: str, *arguments: str) -> list[float]:
    """The numbers that a script prints in a new interpreter."""
    printed = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    return [float(word) for word in printed.split()]


def reader_memory(name: str, directory: str, points: int) -> list[str]:
    script = (
        "run = tbwriter.read_tb(sys.argv[1])\nprint(peak() - base, sum(map(len, run.values())))"
    )
    used, found = figures(PEAK + script, directory)
    assert found == points
    return [f"reader's peak memory, {name}", *at_most(used, 2 * points * 20 / 1e6 + 64, " MB")]


def scaling() -> list[list[str]]:
    took: dict[tuple[str, int], list[float]] = {}
    for _ in range(3):
        for points in (POINTS, 10 * POINTS):
            with harness.scratch() as directory:
                writing = harness.seconds(partial(loops.scalars(), directory, points))
                reading = harness.seconds(partial(tbwriter.read_tb, directory))
                harness.check(tbwriter.read_tb(directory), TAGS, points)
                memory = reader_memory("10 million points", directory, points)
            took.setdefault(("writing", points), []).append(writing / points)
            took.setdefault(("reading", points), []).append(reading / points)
    median = {key: statistics.median(times) for key, times in took.items()}
    return [
        [
            f"time per point {way}, 10 million against 1 million",
            *at_most(median[way, 10 * POINTS] / median[way, POINTS], 1.3, "x"),
        ]
        for way in ("writing", "reading")
    ] + [memory]


def image_log_memory() -> list[str]:
    with harness.scratch() as directory, tbwriter.SummaryWriter(directory) as writer:
        writer.add_image("noise", np.random.default_rng(0).random((3, 512, 512)))
        writer.flush()
        image = list(tbwriter.iter_events(directory))[-1]
        steps = int(2e9 / image.ByteSize()) + 1
        for step in range(steps):
            writer.add_event(image, step)
            writer.log(dict.fromkeys(TAGS, 0.0), step)
        writer.flush()
        return reader_memory("a 2 GB log of images", directory, steps * len(TAGS))


def writer_memory() -> list[str]:
    script = f"""
with tbwriter.SummaryWriter(sys.argv[1]) as writer:
    for step in range(10_000_000):
        for tag in {TAGS}:
            writer.add_scalar(tag, 0.5, step)
        if step % 1_000_000 == 999_999:
            print(peak() - base)
"""
    with harness.scratch() as directory:
        first, *_, last = figures(PEAK + script, directory)
        assert len(tbwriter.read_tb(directory, TAGS[-1])[TAGS[-1]]) == 10_000_000
    name = f"writer's memory over 100 million points ({first:.3g} MB after 10 million)"
    return [name, *at_most(last, 64, " MB")]


def training_loop() -> list[str]:
    """A step is a fixed amount of Python work, so whatever holds the GIL makes it longer.

    A machine's speed drifts by more than the effect, so a run's wall time is counted in units of
    the processor time that its own steps took.
    """
    steps, stalls = 3000, {False: [], True: []}
    work = round(
        1e6 / harness.medians({"": lambda: harness.seconds(lambda: sum(range(10**6)))})[""] / 1e3
    )

    def train(logging: bool) -> float:
        with harness.scratch() as directory:
            marks, working = [time.perf_counter()], 0.0
            with tbwriter.SummaryWriter(directory) as writer:
                for step in range(steps):
                    working -= time.thread_time()
                    sum(range(work))
                    working += time.thread_time()
                    if logging:
                        value = value_at(step)
                        for key in KEYS:
                            writer.add_scalar(key, value, step)
                    marks.append(time.perf_counter())
            total = time.perf_counter() - marks[0]
            if logging:
                harness.check(tbwriter.read_tb(directory), KEYS, steps * len(KEYS))
        stalls[logging].append(np.diff(marks).max() - np.median(np.diff(marks)))
        return total / working

    took = harness.medians({"plain": partial(train, False), "logging": partial(train, True)}, 9)
    longest = "longest stall {:.2g} ms, and {:.2g} ms without logging".format(
        *(max(stalls[logging]) * 1e3 for logging in (True, False))
    )
    name = f"1 ms steps with 20 scalars each, slowed by ({longest})"
    return [name, *at_most((took["logging"] / took["plain"] - 1) * 100, 2, "%")]


def import_time() -> list[str]:
    def timed(statement: str) -> float:
        clock = "time.perf_counter()"
        return figures(f"import time; t = {clock}; {statement}; print({clock} - t)")[0]

    compileall.compile_dir(tbwriter.__path__[0], quiet=1)  # as installing it does
    base = "import numpy, crc32c, tensorboard.compat.proto.event_pb2"
    ours = "from tbwriter import SummaryWriter, read_tb"
    took = harness.medians({line: partial(timed, line) for line in (base, ours)}, 21)
    name = f"`{ours}` ({took[ours] * 1e3:.0f} ms), against numpy, crc32c and `event_pb2`"
    return [name, *at_most(took[ours] / took[base], 1.3, "x")]


def main() -> None:
    rows = [*scaling(), image_log_memory(), writer_memory(), training_loop(), import_time()]
    harness.print_table(["Cost", "Measured", "Target"], rows)
