"""One call for each kind of summary, and what TensorBoard serves for them."""

import io
import json
import urllib.parse

import numpy as np
from matplotlib.figure import Figure
from PIL import Image


def log_every_kind(writer, tensor=np.asarray):
    """Make the same calls on any writer. `tensor` turns an array into what it takes."""
    rng = np.random.default_rng(0)

    def random(*shape):
        return tensor(rng.random(shape, np.float32))

    at = {"global_step": 3, "walltime": 1000.0}
    writer.add_scalar("scalar", tensor(np.float32(0.5)), **at)
    writer.add_scalars("group/x", {"a": 1, "b": 2}, **at)
    writer.add_histogram("default", tensor(rng.normal(size=999).astype(np.float32)), **at)
    writer.add_histogram("auto", random(999), bins="auto", **at)
    writer.add_histogram("merged", random(999), bins=50, max_bins=7, **at)
    writer.add_histogram("constant", tensor(np.zeros(5)), **at)
    writer.add_histogram_raw("raw", 0, 3, 4, 5, 6, [1, 2, 3], [1, 2, 1], **at)
    writer.add_image("chw", random(3, 8, 9), **at)
    writer.add_image("hw", random(8, 9), dataformats="HW", **at)
    writer.add_image(
        "rgba", tensor(rng.integers(0, 256, (8, 9, 4), np.uint8)), dataformats="HWC", **at
    )
    writer.add_images("batch", random(11, 1, 4, 5), **at)
    writer.add_image_with_boxes(
        "boxes", random(3, 40, 40), tensor(np.array([[5, 5, 30, 35]])), labels=["a"], **at
    )
    figure = Figure((2, 1.5))
    figure.subplots().plot([0, 1, 0])
    writer.add_figure("figure", figure, **at)
    writer.add_audio("sound", random(1, 800) - 0.5, sample_rate=8000, **at)
    writer.add_text("text", "**bold** é", **at)
    writer.add_pr_curve("pr", tensor(rng.integers(0, 2, 200)), random(200), num_thresholds=11, **at)
    writer.add_pr_curve_raw("pr_raw", *rng.random((6, 5)), num_thresholds=5, **at)
    writer.add_custom_scalars(
        {"c": {"lines": ["Multiline", ["scalar"]], "margin": ["Margin", ["scalar"] * 3]}}
    )
    colors, faces = rng.integers(0, 256, (1, 4, 3)), np.array([[[0, 1, 2], [1, 2, 3]]])
    writer.add_mesh("mesh", random(1, 4, 3), tensor(colors), tensor(faces), {"camera": {}}, **at)
    labels, header = [[index, "ab"[index % 2]] for index in range(5)], ["number", "class"]
    writer.add_embedding(random(5, 3), labels, random(5, 3, 4, 4), 3, "points", header)


def pixels(data):
    return np.array(Image.open(io.BytesIO(data))).tolist()


def served(board, run):
    """By plugin and tag: all that the dashboards would fetch for a run."""

    def tags(plugin):
        return board.json(f"plugin/{plugin}/tags").get(run, {})

    def blob(route, item):
        return board.bytes(f"plugin/{route}", **dict(urllib.parse.parse_qsl(item["query"])))

    found = {}
    for sub_run in ("", "/group_x_a", "/group_x_b"):
        for tag in board.json("plugin/scalars/tags")[run + sub_run]:
            found["scalars", tag + sub_run] = board.json(
                "plugin/scalars/scalars", run=run + sub_run, tag=tag
            )
    for plugin, route in (
        ("histograms", "histograms"),
        ("text", "text"),
        ("pr_curves", "pr_curves"),
    ):
        for tag in tags(plugin):
            reply = board.json(f"plugin/{plugin}/{route}", run=run, tag=tag)
            found[plugin, tag] = reply[run] if plugin == "pr_curves" else reply
    for tag in tags("images"):
        items = board.json("plugin/images/images", run=run, tag=tag)
        found["images", tag] = [
            (i["step"], pixels(blob("images/individualImage", i))) for i in items
        ]
    for tag in tags("audio"):
        items = board.json("plugin/audio/audio", run=run, tag=tag)
        found["audio", tag] = [(i["step"], blob("audio/individualAudio", i)) for i in items]
    for item in board.json("plugin/mesh/meshes", run=run, tag="mesh"):
        part = {1: "VERTEX", 2: "FACE", 3: "COLOR"}[item["content_type"]]
        data = board.bytes("plugin/mesh/data", run=run, tag="mesh", content_type=part, step=3)
        found["mesh", part] = (
            item["components"],
            item["data_shape"],
            json.loads(item["config"]),
            data,
        )
    found["layout", ""] = board.json("plugin/custom_scalars/layout")
    asked = {"run": run, "name": "points:00003"}
    found["projector", "tensor"] = board.bytes("plugin/projector/tensor", **asked)
    found["projector", "labels"] = board.bytes("plugin/projector/metadata", **asked)
    found["projector", "sprite"] = pixels(board.bytes("plugin/projector/sprite_image", **asked))
    return found
