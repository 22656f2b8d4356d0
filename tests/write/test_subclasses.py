import copy
import pickle

import pytest

import tbwriter
from tests.support.kinds import log_every_kind

NAMES = (
    "_lock _hparams _options _tags _run _add _buffer log logdir file_writer add_event add_summary"
)


class SummaryWriter(tbwriter.SummaryWriter):
    """It has the name of its base, so even mangled names would collide."""

    def __init__(self, directory):
        self._early = "mine"
        super().__init__(directory)
        self.__run = self.__scalars = "mine"
        for name in NAMES.split():
            setattr(self, name, "mine")


@pytest.mark.parametrize(
    "through", [lambda w: w, copy.copy, lambda w: pickle.loads(pickle.dumps(w))]
)
def test_a_subclass_may_use_any_attribute_name(tmp_path, through):
    with through(SummaryWriter(tmp_path)) as writer:
        writer.log_dir = writer.purge_step = "mine"
        log_every_kind(writer)
        writer.add_hparams({"lr": 1}, {"acc": 1})
        tbwriter.ScoreTracker.from_log(writer).record(1, 1)
    assert {getattr(writer, name) for name in NAMES.split()} == {"mine"}
    run = tbwriter.read_tb(tmp_path)
    assert (run.hparams, len(run)) == ({"lr": 1}, 5)


def test_users_meet_one_class():
    assert tbwriter.SummaryWriter.__mro__ == (tbwriter.SummaryWriter, object)
    with pytest.raises(TypeError, match=r"^SummaryWriter.add_scalar\(\)"):
        tbwriter.SummaryWriter.add_scalar(None)
