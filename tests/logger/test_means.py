import pickle
from array import array
from collections import deque, namedtuple
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pytest

import tbwriter
from tbwriter import logger

Pair = namedtuple("Pair", "a b")


@dataclass
class Report:
    loss: float
    note: None = None


@pytest.fixture(autouse=True)
def _configured(tmp_path):
    with logger.scoped_configure(tmp_path, ["csv", "tensorboard"]):
        yield


@pytest.mark.parametrize(
    ("first", "second", "mean"),
    [
        (True, Decimal(2), 1.5),
        (np.float16([[1]]), [2], 1.5),
        (np.uint8([200, 0]), (250, 1), [225, 0.5]),
        ({"a": {"b": 1}}, {"a": {"b": 2}}, {"a": {"b": 1.5}}),
        (deque([1, 2]), array("d", [3, 4]), [2, 3]),
        (Pair(1, 2), Pair(3, 4), {"a": 2, "b": 3}),
        (Report(1), Report(2), {"loss": 1.5}),
        ([{"a": 1}], [{"a": 2}], {0: {"a": 1.5}}),
    ],
)
def test_whatever_holds_numbers_is_averaged(first, second, mean):
    logger.logkv_mean("x", first)
    logger.logkv_mean("x", second)
    np.testing.assert_equal(logger.dumpkvs()["x"], mean)


def test_an_array_is_copied_and_a_bad_value_leaves_the_mean():
    values = np.zeros(2)
    logger.logkv_mean("x", values)
    values += 4
    for bad, message in [([1, 2, 3], r"'x'.*\(2,\).*\(3,\)"), ("7", "real number")]:
        with pytest.raises(tbwriter.Error, match=message):
            logger.logkv_mean("x", bad)
    logger.logkv_mean("x", values)
    assert logger.dumpkvs()["x"].tolist() == [2, 2]


def test_nested_values_become_curves(tmp_path):
    logger.logkv("eval", {"acc": {0: 0.5}, "loss": 2})
    logger.dumpkvs()
    assert list(tbwriter.read_tb(tmp_path / "tb")) == ["eval/acc/0", "eval/loss"]


class Communicator:
    """The ranks call in turn, and rank 0 last. tests/heavy has real MPI."""

    def __init__(self, rank, sent):
        self.rank, self.sent = rank, sent

    def gather(self, row):
        self.sent.insert(0, pickle.loads(pickle.dumps(row)))
        return None if self.rank else self.sent


def test_rank_zero_gets_the_weighted_mean_of_the_ranks():
    sent = []
    logger.set_comm(Communicator(1, sent))
    for loss in (2, 6):
        logger.logkv_mean("loss", loss)
    logger.logkvs({"steps": np.int64(8), "gap": None, "half": 4, "host": "b"})
    assert logger.dumpkvs() == {}
    logger.set_comm(Communicator(0, sent))
    logger.logkvs({"loss": 1, "steps": 8, "gap": None, "half": None, "host": "a"})
    with pytest.warns(UserWarning, match="'host' cannot be averaged"):
        row = logger.dumpkvs()
    assert repr(row) == "{'loss': 3.0, 'steps': 8, 'gap': None, 'half': 4, 'host': 'a'}"
