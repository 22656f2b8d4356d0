import pickle

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tbwriter import SummaryWriter, read_tb
from tests.support.board import tensorboard
from tests.support.records import events_in

CLEAN = [(step, 1 if step < 100 else 2) for step in range(120)]


@pytest.fixture
def resumed(tmp_path):
    for value, purge_step, steps in ((1, None, range(150)), (2, 100, range(100, 120))):
        with SummaryWriter(tmp_path / "run", purge_step=purge_step) as writer:
            for step in steps:
                writer.add_scalar("x", value, step)
                writer.add_scalars("x", {"sub": value}, step)
    return tmp_path / "run"


def curve(run):
    return list(zip(run["x"].step.tolist(), run["x"].value.tolist(), strict=True))


def test_one_clean_curve_in_tensorboard(resumed, loader):
    with tensorboard(resumed.parent, loader) as board:
        assert board.scalars("run", "x") == CLEAN
        assert board.scalars("run/x_sub", "x") == CLEAN


def test_one_clean_curve_in_event_accumulator(resumed):
    assert [
        (p.step, p.value) for p in EventAccumulator(str(resumed)).Reload().Scalars("x")
    ] == CLEAN


def test_one_clean_curve_in_read_tb(resumed):
    assert curve(read_tb(resumed)) == curve(read_tb(resumed / "x_sub")) == CLEAN
    assert read_tb(resumed).restarts == [100]
    assert len(read_tb(resumed, purge="never")["x"]) == 170


def test_no_marker_without_purge_step(tmp_path):
    SummaryWriter(tmp_path).close()
    assert [event.WhichOneof("what") for event in events_in(tmp_path)] == ["file_version"]


def test_a_sub_run_is_marked_once_by_whoever_writes_first(resumed):
    with SummaryWriter(resumed, purge_step=110) as writer:
        with pickle.loads(pickle.dumps(writer)) as copy:
            copy.add_scalars("x", {"sub": 3, "new": 3}, 110)
        writer.add_scalars("x", {"sub": 3, "new": 3}, 111)
    assert curve(read_tb(resumed / "x_sub")) == [*CLEAN[:110], (110, 3), (111, 3)]
    assert (read_tb(resumed / "x_sub").restarts, read_tb(resumed / "x_new").restarts) == (
        [100, 110],
        [],
    )
