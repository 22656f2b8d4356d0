"""The README's figures, in about two minutes. `peers` has tboard, which needs Python 3.10."""

import subprocess
import sys
from functools import partial

import tuffbird

from benchmarks import harness, loops, reading
from benchmarks.harness import KEYS, POINTS, TAGS, times
from benchmarks.loops import trial

ROUNDS = 5
PEER_POINTS = 20_000
_TORCH = """
import sys
if sys.argv[1] == "without":
    sys.modules["tensorflow"] = None
from torch.utils.tensorboard import SummaryWriter
from benchmarks import harness, loops
trial = loops.trial(loops.scalars(SummaryWriter), {points})
print(harness.medians({{"": trial}}, {rounds})[""])
"""


def torch_writer(tensorflow: str) -> float:
    """In a process of its own, since it writes through TensorFlow if it can import that."""
    script = _TORCH.format(points=PEER_POINTS, rounds=ROUNDS)
    return float(subprocess.check_output([sys.executable, "-c", script, tensorflow]))


def writing() -> None:
    tuff_bird = loops.scalars(partial(tuffbird.SummaryWriter, board=False))
    took = harness.medians(
        {
            "`add_scalar`": trial(loops.scalars(), POINTS),
            "`log` with 20 keys": trial(loops.dicts, POINTS, KEYS),
            "`add_series`": trial(loops.series, POINTS),
            "tuff-bird's `add_scalar`": trial(tuff_bird, 5 * PEER_POINTS),
        },
        ROUNDS,
    )
    took |= {f"torch's, {way} TensorFlow": torch_writer(way) for way in ("with", "without")}
    rows = [
        [name, f"{each:.2g}", times(each / took["`add_scalar`"])] for name, each in took.items()
    ]
    harness.print_table(["Writing", "µs per point", "Cost against our `add_scalar`"], rows)


def read() -> None:
    with harness.scratch() as large, harness.scratch() as small:
        loops.scalars()(large, POINTS)
        loops.scalars()(small, PEER_POINTS)
        readers = {
            "`read_tb`": (POINTS, partial(reading.ours, large, TAGS, POINTS)),
            "TensorBoard's Rust loader": (POINTS, partial(reading.rust_loader, large)),
        }
        for name in ("`EventAccumulator`", "tbparse"):
            readers[name] = (
                PEER_POINTS,
                partial(reading.peer, reading.PEERS[name], small, PEER_POINTS),
            )
        seconds = harness.medians({name: run for name, (_, run) in readers.items()}, 2 * ROUNDS)
    took = {name: seconds[name] / points * 1e6 for name, (points, _) in readers.items()}
    rows = [[name, f"{each:.2g}", times(each / took["`read_tb`"])] for name, each in took.items()]
    harness.print_table(["Reading", "µs per point", "Cost against `read_tb`"], rows)


def main() -> None:
    writing()
    read()
