"""`tbwriter board` against stock TensorBoard: from the command to a complete curve."""

import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request

import numpy as np
import psutil

import tbwriter
from benchmarks import logs
from benchmarks.harness import TAGS, print_table, scratch

ROUNDS = 3
# Stock TensorBoard starts faster without TensorFlow, so it is kept from importing that.
_WITHOUT_TENSORFLOW = "import sys; sys.modules['tensorflow'] = None; "
PROGRAMS = {
    "TensorBoard": ["from tensorboard import main; main.run_main()", "--logdir"],
    "`tbwriter board`": ["from tbwriter._cli import main; main()", "board"],
}
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def many_runs(directory: str) -> None:
    rng = np.random.default_rng(0)
    for index in range(1000):
        with tbwriter.SummaryWriter(f"{directory}/{index:04}") as writer:
            for tag in TAGS:
                writer.add_series(tag, rng.random(200), range(200))


def _is_complete(url: str, runs: int, tag: str, last_step: int) -> bool:
    """Whether all runs are listed, and the curve of the last has its last step."""

    def ask(route: str, **query: str) -> list:
        with _direct.open(f"{url}/data/{route}?{urllib.parse.urlencode(query)}") as reply:
            return json.load(reply)

    with contextlib.suppress(OSError):
        if len(names := ask("runs")) == runs:
            return ask("plugin/scalars/scalars", run=max(names), tag=tag)[-1][1] == last_step
    return False


def _megabytes(process: psutil.Process) -> float:
    """The peak resident memory of a process and its children, on Linux."""
    peaks = []
    for each in (process, *process.children(recursive=True)):
        with open(f"/proc/{each.pid}/status") as status:
            peaks.append(int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]))
    return sum(peaks) * 1024 / 1e6


def trial(program: list[str], directory: str, *wanted: object) -> tuple[float, float]:
    code, argument = program
    command = [sys.executable, "-c", _WITHOUT_TENSORFLOW + code, argument, directory]
    with tempfile.NamedTemporaryFile("w+") as log:
        start = time.perf_counter()
        options = ["--host", "127.0.0.1", "--port", "0"]
        process = psutil.Popen([*command, *options], stdout=log, stderr=subprocess.STDOUT)
        try:
            url = None
            while not (url and _is_complete(url[0], *wanted)):
                assert process.poll() is None and time.perf_counter() - start < 300
                time.sleep(0.05)
                with open(log.name) as printed:
                    url = re.search(r"http://127\.0\.0\.1:\d+", printed.read())
            return time.perf_counter() - start, _megabytes(process)
        finally:
            process.terminate()
            process.wait()


def main() -> None:
    rows = []
    for name, write in (("A week: 30 million points", logs.week), ("1,000 runs", many_runs)):
        with scratch() as directory:
            write(directory)
            os.sync()
            runs = tbwriter.read_runs(directory, last=1)
            tag, series = list(runs[max(runs)].items())[-1]
            wanted = len(runs), tag, int(series.step[-1])
            rounds = [
                [trial(program, directory, *wanted) for program in PROGRAMS.values()]
                for _ in range(ROUNDS)
            ]
        figures = [
            [statistics.median(column) for column in zip(*trials, strict=True)]
            for trials in zip(*rounds, strict=True)
        ]
        cells = [f"{seconds:.2g} s, {megabytes:.0f} MB" for seconds, megabytes in figures]
        rows.append([name, *cells, f"{figures[0][0] / figures[1][0]:.2g}x"])
    print_table(["Log", *PROGRAMS, "Lead"], rows)
