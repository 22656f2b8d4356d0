"""Whole programs, under `tbwriter run` and without it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tbwriter import Text, read_runs, read_summaries
from tests.support.board import tensorboard
from tests.support.processes import free_port

HERE = Path(__file__).parent
PEERS = ["torch.utils.tensorboard", "tensorboardX"]
STARTS = {"theirs": (), "ours": ("-m", "tbwriter", "run")}

EARLIER = """
import importlib, pickle, sys, tbwriter
peer = importlib.import_module(sys.argv[1])
SummaryWriter, FileWriter, hidden = peer.SummaryWriter, peer.FileWriter, [peer.SummaryWriter]

class Sub(SummaryWriter):
    def __init__(self, directory):
        SummaryWriter.__init__(self, directory)

    def add_scalar(self, tag, *rest):
        super().add_scalar(tag, *rest)

writers = [SummaryWriter("theirs0"), Sub("theirs1")]
tbwriter.patch()
tbwriter.patch()

class Single(type): ...
class Later(SummaryWriter, metaclass=Single): ...

kinds = SummaryWriter, peer.SummaryWriter, peer.writer.SummaryWriter, Sub, hidden[0], Later
writers += [kind(f"ours{number}") for number, kind in enumerate(kinds)]
writers.append(pickle.loads(pickle.dumps(SummaryWriter("ours6"))))
for writer in writers:
    assert isinstance(writer, SummaryWriter) and isinstance(writer, peer.writer.SummaryWriter)
    with writer:
        assert repr(writer)
        writer.add_scalar("x", 1, 2)
assert peer.FileWriter is FileWriter and isinstance(writers[1], Sub)
"""

RANKS = """
import os
from torch.utils.tensorboard import SummaryWriter
SummaryWriter("rank" + os.environ["RANK"]).add_scalar("x", 1)
"""


@pytest.fixture(autouse=True)
def _without_tensorflow(tmp_path_factory, monkeypatch):
    """torch's writer would import it, which takes most of the time."""
    directory = tmp_path_factory.mktemp("site")
    (directory / "sitecustomize.py").write_text("import sys; sys.modules['tensorflow'] = None")
    monkeypatch.setenv(
        "PYTHONPATH",
        f"{directory}{os.pathsep}{os.environ.get('PYTHONPATH', '')}".rstrip(os.pathsep),
    )


def python(directory, *words, **variables):
    directory.mkdir(exist_ok=True)
    done = subprocess.run(
        [sys.executable, *words],
        cwd=directory,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done


def is_ours(directory):
    """For each event file, whether tbwriter wrote it."""
    return {".tbwriter." in file.name for file in directory.rglob("*tfevents*")}


def contents(root):
    """The runs in the order of their names, less what depends on the clock."""
    found = []
    for name, run in sorted(read_runs(root).items()):
        curves = {
            tag: (series.step.tolist(), series.value.tolist())
            for tag, series in run.items()
            if not re.search("fps|runtime|per_second", tag)
        }
        texts = [
            (each.tag, each.step, each.value)
            for each in read_summaries(run.path)
            if isinstance(each, Text)
        ]
        found.append((re.sub(r"\d{10}\.\d+", "TIME", name), run.hparams, curves, texts))
    return found


@pytest.mark.parametrize("peer", PEERS)
def test_a_program_gets_what_it_got_before(tmp_path, peer):
    theirs, ours = (
        python(tmp_path, "-Walways::UserWarning", *start, HERE / "calls.py", peer, side)
        for side, start in STARTS.items()
    )
    outcomes = zip(theirs.stdout.splitlines(), ours.stdout.splitlines(), strict=True)
    assert {(before, now) for before, now in outcomes if before != now} == set()
    assert "Error" in ours.stdout and is_ours(tmp_path / "ours") == {True}
    assert ours.stderr.count("'loss' holds scalars and cannot take histograms") == 1
    expected = [run for run in contents(tmp_path / "theirs") if "tfevents" not in run[0]]
    for tag in ("", "timeless"):  # TensorBoard cannot show them
        expected[0][2].pop(tag, None)
    assert contents(tmp_path / "ours") == expected
    assert {"logits", "boxes"} <= {each.tag for each in read_summaries(tmp_path / "ours")}
    with tensorboard(tmp_path / "ours", "rust", with_tensorflow=False) as board:
        columns, sessions = board.sessions()
    assert columns == {"lr", "on"} and len(sessions) == 4


@pytest.mark.parametrize("peer", PEERS)
def test_it_reaches_what_was_imported_before(tmp_path, peer):
    python(tmp_path, "-c", EARLIER, peer)
    runs = read_runs(tmp_path)
    assert len(runs) == 9
    for name, run in runs.items():
        assert is_ours(tmp_path / name) == {name.startswith("ours")}
        assert run["x"].step.tolist() == [2]


def test_it_imports_neither_peer(tmp_path):
    done = python(tmp_path, "-c", "import sys, tbwriter; tbwriter.patch(); print(*sys.modules)")
    assert not {"torch", "tensorboardX"} & set(done.stdout.split())


def test_the_frameworks_log_the_same(tmp_path):
    for side, start in STARTS.items():
        python(tmp_path / side, *start, HERE / "frameworks.py", TENSORBOARD_LOGGING_DIR="logs/hf")
        assert is_ours(tmp_path / side) == {side == "ours"}
    theirs, ours = (contents(tmp_path / side / "logs") for side in STARTS)
    assert ours == theirs
    logged = {name.split("/")[0] for name, _, curves, _ in ours if curves}
    assert logged == {"sb3", "lightning", "hf", "accelerate"}


def test_torchrun(tmp_path):
    (tmp_path / "train.py").write_text(RANKS)
    torchrun = "-m", "torch.distributed.run", "--nproc-per-node=2"
    local = "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    python(tmp_path, *torchrun, *local, "-m", "tbwriter", "run", "train.py")
    assert list(read_runs(tmp_path)) == ["rank0", "rank1"] and is_ours(tmp_path) == {True}
