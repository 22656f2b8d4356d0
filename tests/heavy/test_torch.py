import inspect

import numpy as np
import onnx
import pytest
import torch
from torch.utils.tensorboard import SummaryWriter as TorchWriter
from torch.utils.tensorboard import summary

from tbwriter import SummaryWriter, logger, read_summaries, read_tb
from tests.support.board import tensorboard
from tests.support.kinds import log_every_kind, served

METHODS = [name for name in vars(TorchWriter) if not name.startswith("_")]


@pytest.mark.parametrize("name", ["__init__", *METHODS])
def test_arguments_are_torchs(name):
    theirs = inspect.signature(getattr(TorchWriter, name)).parameters
    ours = inspect.signature(getattr(SummaryWriter, name)).parameters
    assert list(ours)[: len(theirs)] == list(theirs)
    changed = {key for key in theirs if ours[key].default != theirs[key].default}
    assert changed <= {"flush_secs", "metric_dict"}


def test_tensorboard_serves_the_same_for_both_writers(tmp_path, loader):
    model, found = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU()), []
    for kind in (TorchWriter, SummaryWriter):
        with kind(tmp_path / kind.__module__ / "run") as writer:
            log_every_kind(writer, torch.as_tensor)
            writer.add_graph(model, torch.ones(1, 2))
        with tensorboard(tmp_path / kind.__module__, loader) as board:
            graph = board.bytes("plugin/graphs/graph", run="run").decode().splitlines()
            found.append(served(board, "run") | {"graph": sorted(s for s in graph if " op: " in s)})
    theirs, ours = found
    assert ours.keys() == theirs.keys() and len(ours) == 26 and ours["graph"]
    boxes = [np.array(each.pop(("images", "boxes"))[0][1]) for each in found]
    assert (boxes[0] == boxes[1]).all(axis=2).mean() > 0.8  # the pen differs a little
    for key in ours:
        assert ours[key] == theirs[key], key


def test_what_torch_wrote_reads_back(tmp_path):
    with TorchWriter(tmp_path) as writer:
        for step in range(500):
            writer.add_scalar("plain", step, step)
            writer.add_scalar("double", step / 3, step, new_style=True, double_precision=True)
        writer.add_tensor("tensor", torch.eye(2, dtype=torch.int64))
        writer.add_hparams({"lr": 0.5, "on": True}, {"m": 1}, run_name="hp")
    run = read_tb(tmp_path)
    assert run["plain"].value.tolist() == list(range(500))
    assert run["double"].value.tolist() == [step / 3 for step in range(500)]
    assert next(read_summaries(tmp_path)).value.tolist() == [[1, 0], [0, 1]]
    assert read_tb(tmp_path / "hp").hparams == {"lr": 0.5, "on": True}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_tensors_with_gradients(tmp_path, dtype):
    value = torch.full((1,), 1.5, dtype=dtype, requires_grad=True) * 2
    with SummaryWriter(tmp_path) as writer, logger.scoped_configure(tmp_path, ["csv", "json"]):
        writer.add_scalar("x", value, torch.tensor(1))
        writer.log({"x": value[0]}, torch.tensor(2.0))
        writer.add_series("x", [value[0]], torch.tensor([3]))
        writer.add_histogram("h", value.repeat(3))
        with pytest.raises(ValueError, match=r"'x'.*\(2,\)"):
            writer.add_scalar("x", value.repeat(2))
        logger.logkv("x", value)
        logger.logkv_mean("y", value)
        logger.dumpkvs()
    assert read_tb(tmp_path).to_pandas()["x"].to_dict() == {1: 3, 2: 3, 3: 3}
    assert (tmp_path / "progress.csv").read_text() == "x,y\n3.0,3.0\n"


def test_torchs_own_summaries_pass(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        for made in summary.hparams({"lr": 0.5}, {"m": 0}):
            writer.file_writer.add_summary(made)
    assert read_tb(tmp_path).hparams == {"lr": 0.5}


def test_an_onnx_graph(tmp_path):
    helper = onnx.helper
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "xy")
    nodes = [helper.make_node("LeakyRelu", ["x"], ["y"], alpha=0.5)]
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", [x], [y])), tmp_path / "model.onnx")
    with SummaryWriter(tmp_path / "run") as writer:
        writer.add_onnx_graph(tmp_path / "model.onnx")
    with tensorboard(tmp_path, "rust") as board:
        assert b'op: "LeakyRelu"\n  input: "x"' in board.bytes("plugin/graphs/graph", run="run")
