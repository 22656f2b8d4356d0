"""The reader's warning of a curve that a restart without a mark has cut."""

import warnings

import pytest

from tbwriter import SummaryWriter, read_runs, read_tb


def train(directory, per_step, *, marked=False, restarts=(100,)):
    for start, stop in zip((None, *restarts), (*restarts, 150), strict=True):
        with SummaryWriter(directory, purge_step=start) as writer:
            for step in range(start or 0, stop + 50):
                if marked and step == stop:
                    writer.mark_checkpoint(step)
                writer.add_scalar("loss", 0, step)
                writer.add_scalar("other", 0, int(per_step * step))
                if step % 80 == 0:
                    writer.add_scalar("rare", 0, step)


@pytest.mark.parametrize("read", [read_tb, read_runs])
@pytest.mark.parametrize(("per_step", "lost"), [(1000, 99), (2, 50)])
def test_it_names_the_tag_and_the_remedy(tmp_path, read, per_step, lost):
    train(tmp_path, per_step)
    with pytest.warns(UserWarning, match=f"{lost} points of 'other' that.*mark_checkpoint"):
        read(tmp_path)
    assert len(read_tb(tmp_path, purge="rewind")["other"]) == 200


def test_one_warning_counts_the_points_of_all_restarts(tmp_path):
    train(tmp_path, 1000, restarts=(40, 80, 120))
    with pytest.warns(UserWarning, match="119 points of 'other' that") as caught:
        assert len(read_tb(tmp_path)["other"]) == 200 - 119
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("per_step", "options", "tags"),
    [(1, {}, None), (0.1, {}, None), (1000, {"marked": True}, None), (1000, {}, "loss")],
)
def test_it_is_silent_if_nothing_asked_for_is_lost(tmp_path, per_step, options, tags):
    train(tmp_path, per_step, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(read_tb(tmp_path, tags)["loss"]) == 200
