import inspect

import numpy as np
import onnx
import pytest
import tensorboardX
import torch
from torch.utils.tensorboard import SummaryWriter as TorchWriter
from torch.utils.tensorboard import summary

from tbwriter import Error, SummaryWriter, logger, read_summaries, read_tb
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


DTYPES = "float16 bfloat16 float32 float64 int8 uint8 int16 int32 int64 bool complex64 complex128"


@pytest.mark.parametrize("name", DTYPES.split())
def test_every_dtype_that_torch_writes(tmp_path, name):
    dtype = getattr(torch, name)
    if name in ("float16", "bfloat16"):  # every bit pattern
        numbers = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    else:
        numbers = (torch.tensor([0, 1, -2, 200]) * (1 + 2j if dtype.is_complex else 1)).to(dtype)
    tensors = [numbers.reshape(2, -1), numbers[:0], numbers[1], numbers[-2000:][0]]
    with TorchWriter(tmp_path) as writer:
        for step, tensor in enumerate(tensors):
            writer.add_tensor("t", tensor, step)
    for item, tensor in zip(read_summaries(tmp_path), tensors, strict=True):
        expected = (tensor.float() if name == "bfloat16" else tensor).numpy()
        np.testing.assert_array_equal(item.value, expected, strict=True)
    if not dtype.is_complex:
        assert read_tb(tmp_path)["t"].value.tolist() == [each.item() for each in tensors[2:]]


@pytest.mark.parametrize("peer", [TorchWriter, tensorboardX.SummaryWriter])
def test_every_method_of_the_peers_reads_as_our_own(tmp_path, peer):
    rng = np.random.default_rng(0)
    picture, sound = rng.integers(0, 256, (2, 3, 4, 5), np.uint8), rng.uniform(-1, 1, 50)
    vertices, scores = rng.random((1, 3, 3), np.float32), rng.random(20)
    found = []
    for kind in (peer, SummaryWriter):
        with kind(path := str(tmp_path / kind.__module__)) as writer:
            writer.add_scalar("scalar", 0.1, 1)
            writer.add_histogram("histogram", scores, 2, bins=4)
            writer.add_histogram_raw("raw", 0, 2, 3, 3, 5, [1, 2], [1, 2], 3)
            writer.add_image("image", picture[0], 4)
            writer.add_images("images", picture, 5)
            writer.add_audio("audio", sound, 6, 8000)
            writer.add_text("text", "é", 7)
            writer.add_pr_curve("curve", scores > 0.3, scores, 8, 5)
            writer.add_pr_curve_raw("counts", *np.eye(6), 9, 6)
            writer.add_mesh("mesh", vertices, picture[:1, :, :3, 0], np.array([[[0, 1, 2]]]))
        assert read_tb(path)["scalar"].value.tolist() == [np.float32(0.1)]
        items = list(read_summaries(path))
        found.append([item for item in items if item.step])
        parts = [item.value.tolist() for item in items if not item.step]
        assert parts == [vertices.tolist(), [[[0, 1, 2]]], picture[:1, :, :3, 0].tolist()]
    for theirs, ours in zip(*found, strict=True):
        assert (type(theirs), theirs.tag, theirs.step) == (type(ours), ours.tag, ours.step)
        if isinstance(ours.value, str):
            assert theirs.value == ours.value
        else:
            np.testing.assert_allclose(theirs.value, ours.value, atol=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda *shape: torch.zeros((), dtype=torch.bfloat16).expand(shape),
        lambda *shape: torch.empty(shape, device="meta"),
        lambda *shape: torch.sparse_coo_tensor(size=shape, check_invariants=True),
    ],
    ids=["expanded", "meta", "sparse"],
)
def test_tensors_that_are_big_only_on_paper(tmp_path, make):
    with SummaryWriter(tmp_path) as writer:
        for call, shape in [
            (writer.add_tensor, [10**12]),
            (writer.add_histogram, [10**12]),
            (writer.add_audio, [10**12]),
            (writer.add_image, [1, 10**6, 10**6]),
            (writer.add_video, [1, 10**4, 1, 10**4, 10**4]),
            (writer.add_mesh, [1, 10**12, 3]),
            (lambda tag, mat: writer.add_embedding(mat), [10**6, 10**6]),
        ]:
            with pytest.raises(Error, match=r"has \d{13,} .*the limit is"):
                call("t", make(*shape))
        with pytest.raises(Error, match="must be one number"):
            writer.add_scalar("t", make(10**12))
        writer.add_hparams({"t": make(10**12)})
    assert read_tb(tmp_path).hparams["t"].startswith("array(shape=(1000000000000,), dtype=")
