import pickle
import time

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


@pytest.mark.parametrize("scheme", ["", "memory://"])
@pytest.mark.parametrize("copy_first", [False, True])
def test_no_marker_of_a_sub_run_purges_new_points(tmp_path, monkeypatch, scheme, copy_first):
    directory, ahead = f"{scheme}{tmp_path}", time.time_ns() + 30 * 10**9
    with monkeypatch.context() as other_node:
        other_node.setattr(time, "time_ns", lambda: ahead)
        with SummaryWriter(directory) as writer:
            writer.add_scalars("x", {"sub": 1}, 20)
    with SummaryWriter(directory, purge_step=10) as writer:
        if not copy_first:
            writer.add_scalars("x", {"sub": 2}, 10)
        with pickle.loads(pickle.dumps(writer)) as copy:
            copy.add_scalars("x", {"sub": 2}, 11)
        if copy_first:
            writer.add_scalars("x", {"sub": 2}, 12)
    run = read_tb(f"{directory}/x_sub")
    if copy_first:
        assert (curve(run), run.restarts) == ([(20, 1), (11, 2), (12, 2)], [])
    else:
        assert (sorted(curve(run)), run.restarts) == ([(10, 2), (11, 2)], [10])
