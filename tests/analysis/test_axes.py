import pickle

import numpy as np
import pytest

import tbwriter
from tbwriter import Run, SummaryWriter
from tests.analysis.sweeps import band, run, series


def against_tokens(tokens, steps=(0, 5, 10)):
    return Run({"y": series(steps, [1, 2, 3]), "tokens": series([0, 10], tokens)})


def test_another_tag_as_the_axis():
    found = band(against_tokens([0, 100]), against_tokens([0, 200]), x="tokens")
    assert found.step.tolist() == [0, 50, 100, 200]
    assert found.center.tolist() == [1, 1.75, 2.5, 3]


def test_what_has_no_place_on_the_axis_is_named():
    with pytest.warns(UserWarning, match="runs that have no 'tokens': 'run1'"):
        assert band(against_tokens([0, 100]), run([0], [9]), x="tokens").count.max() == 1
    with pytest.warns(UserWarning, match="left out 1 points of 'y' in 'run0'"):
        assert band(against_tokens([0, 100], (0, 5, 11)), x="tokens").step.tolist() == [0, 50]
    reset = Run({"y": series(range(3), range(3)), "tokens": series(range(3), [1, 9, 2])})
    with pytest.warns(UserWarning, match="'tokens' both rises and falls in 'run0'"):
        band(reset, x="tokens")


@pytest.mark.parametrize("query", [{}, {"tags": "y"}, {"tags": "y", "steps": (1, None)}])
def test_the_time_axes_do_not_depend_on_what_was_read(tmp_path, query):
    with SummaryWriter(tmp_path) as writer:
        writer.add_hparams({"lr": 1})
        writer.add_series("other", [0, 0], [0, 1], walltimes=[1000, 1040])
        writer.add_series("y", [1, 2, 99], [1, 2, 3], walltimes=[1010, 1020, 1030])
    with SummaryWriter(tmp_path, purge_step=3) as writer:
        writer.add_scalar("other", 0, 3, walltime=5000)
        writer.add_series("y", [3, 4], [3, 4], walltimes=[5005, 5015])
    runs = pickle.loads(pickle.dumps(tbwriter.read_runs(tmp_path, **query)))
    assert runs.aggregate("y", x="time")[()].step.tolist() == [10, 20, 4005, 4015]
    assert runs.aggregate("y", x="runtime")[()].step.tolist() == [10, 20, 45, 55]


def test_writers_that_overlap_make_no_pause(tmp_path):
    with SummaryWriter(tmp_path) as first, SummaryWriter(tmp_path) as second:
        first.add_series("y", [1, 2], [1, 2], walltimes=[100, 900])
        second.add_series("a", [1, 2], [1, 2], walltimes=[200, 300])
    with SummaryWriter(tmp_path) as third:
        third.add_series("a", [3, 4], [3, 4], walltimes=[700, 800])
    runs = tbwriter.read_runs(tmp_path)
    assert runs.aggregate("y", x="runtime")[()].step.tolist() == [0, 800]


def test_an_attempt_runs_from_the_creation_of_its_file(tmp_path):
    for step in range(3):
        with SummaryWriter(tmp_path) as writer:
            writer.add_scalar("y", step, step)
    runs = tbwriter.read_runs(tmp_path)
    running, whole = (runs.aggregate("y", x=x)[()].step for x in ("runtime", "time"))
    assert len(running) == 3 and (np.diff(running) < np.diff(whole)).all()
