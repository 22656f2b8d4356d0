"""The time and the memory of questions about a week of one job, and of copies of it.

`python -m benchmarks.big_logs DIR` takes a week that `benchmarks.logs.week` has written.
"""

import statistics
import subprocess
import sys
from typing import NamedTuple

from benchmarks import logs
from benchmarks.harness import at_most, print_table, scratch, size_of

ROUNDS = 3
MEGABYTES = 100
COPY_OVER_READ = 5
READS = (
    "steps=(30_000, 31_000)",
    "last=1000",
    "max_points=1000",
    "last=30_000, max_points=1000",
    "purge='rewind', max_points=1000",
)
COPIES = (
    "",
    "--rename layer_0/grad=first --exclude layer_1/* --cut 100:200",
    "--max-points 1000",
)

# A child's `ru_maxrss` begins at its parent's, so it tells its own peak from Linux's record.
_CHILD = """
import contextlib, io, pathlib, sys, time
import tbwriter
from tbwriter._cli import main
week, out = sys.argv[1:]
start = time.perf_counter()
with contextlib.redirect_stdout(io.StringIO()):
    {}
seconds = time.perf_counter() - start
print(seconds, pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    written: int


def cost(code: str, week: str) -> Cost:
    """The median time and the highest peak, each round in a process of its own."""
    times, peaks = [], []
    for _ in range(ROUNDS):
        with scratch() as out:
            command = [sys.executable, "-c", _CHILD.format(code), week, out]
            seconds, kibibytes = map(float, subprocess.check_output(command).split())
            times.append(seconds)
            peaks.append(kibibytes * 1024 / 1e6)
            written = size_of(out)
    return Cost(statistics.median(times), max(peaks), written)


def measure(week: str) -> None:
    whole = cost("assert len(tbwriter.read_tb(week)) == 500", week)
    rows = [["`read_tb`", f"{whole.seconds:.2f} s", f"{whole.megabytes:.0f} MB", ""]]
    codes = {f"`{each}`": f"assert len(tbwriter.read_tb(week, {each})) == 500" for each in READS}
    for name, code in (codes | {"`tbwriter ls`": "assert not main(['ls', week])"}).items():
        seconds, megabytes, _ = cost(code, week)
        rows.append([name, f"{seconds:.2f} s", *at_most(megabytes, MEGABYTES, " MB")])
    print_table(["30 million points, 500 tags", "Time", "Peak memory", "Target"], rows)

    rows = []
    for flags in COPIES:
        copy = cost(f"assert not main(['copy', week, '-o', out, *{flags.split()}])", week)
        sizes = f"{copy.megabytes:.0f} MB", f"{copy.written / 1e6:.0f} MB"
        ratio = at_most(copy.seconds / whole.seconds, COPY_OVER_READ, "x")
        rows.append([f"`{f'copy {flags}'.strip()}`", *sizes, f"{copy.seconds:.2f} s", *ratio])
    print_table(["The same", "Peak memory", "Written", "Time", "Against reading", "Target"], rows)


def main() -> None:
    with scratch() as week:
        logs.week(week)
        measure(week)


if __name__ == "__main__":
    measure(sys.argv[1])
