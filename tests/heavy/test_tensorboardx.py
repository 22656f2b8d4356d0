import inspect
import json

import numpy as np
import pytest
import tensorboardX
import torch
from matplotlib.figure import Figure

from tbwriter import iter_events, read_summaries, read_tb
from tbwriter.integrations.tensorboardx import SummaryWriter

METHODS = [name for name in vars(tensorboardX.SummaryWriter) if not name.startswith("_")]


@pytest.mark.parametrize("name", ["__init__", *METHODS])
def test_arguments_are_tensorboardxs(name):
    theirs, ours = (
        {
            key: parameter.default
            for key, parameter in inspect.signature(getattr(kind, name)).parameters.items()
            if key != "kwargs"
        }
        for kind in (tensorboardX.SummaryWriter, SummaryWriter)
    )
    assert list(ours)[: len(theirs)] == list(theirs)
    assert {key for key in theirs if ours[key] != theirs[key]} <= {"flush_secs", "comet_config"}


def log_all(writer):
    tag, picture = "/é (%s)/x", torch.zeros(3, 4, 4)
    writer.add_scalar(tag % "scalar", [1.5], 1, None, "Title", "About")
    writer.add_scalars("a b/c", {"d e": 0.1, "f/g": torch.tensor(2)}, 2, 5.0)
    writer.add_scalars("a b/c", {"d e": 0.2}, walltime=6.0)
    writer.add_hparams({"lr": 0.5, "act": abs}, {tag % "metric": 1}, "a session", 3)
    with writer.use_metadata(global_step=7):
        writer.add_scalar("plain one", 1)
        writer.add_scalar("plain one", 2, 8)
        writer.add_histogram(tag % "histogram", [1, 2])
        writer.add_histogram_raw(tag % "raw", 0, 1, 1, 1, 1, [1], [1])
        writer.add_image(tag % "image", picture)
        writer.add_images(tag % "images", [picture] * 2, dataformats="CHW")
        writer.add_image_with_boxes(tag % "boxes", picture, torch.ones(1, 4), 9, None, "CHW", "a")
        writer.add_figure(tag % "figure", Figure((1, 1)))
        writer.add_audio(tag % "audio", np.zeros((9, 2)))
        writer.add_text(tag % "text", "*a*")
        writer.add_pr_curve(tag % "pr", np.ones(2), np.ones(2))
    writer.add_scalar("after", 1)


def shown(value):
    return value.simple_value, value.metadata.display_name, value.image.width


def test_both_writers_give_the_same_runs_tags_and_steps(tmp_path, monkeypatch):
    found = []
    for kind in (tensorboardX.SummaryWriter, SummaryWriter):
        (root := tmp_path / kind.__module__).mkdir()
        monkeypatch.chdir(root)
        with kind("run") as writer:
            log_all(writer)
            writer.export_scalars_to_json("all.json")
        values = {
            (str(file.parent.relative_to(root)), value.tag, event.step, *shown(value))
            for file in root.rglob("*tfevents*")
            for event in iter_events(file)
            for value in event.summary.value
            if not value.tag.startswith("_hparams_")
        }
        exported = json.loads((root / "all.json").read_text())
        found.append((values, exported, read_tb("run/a session").hparams))
    assert found[0] == found[1] and len(found[0][0]) == 17


def test_a_resumed_run_continues_its_curves(tmp_path):
    for kind, first in ((tensorboardX.SummaryWriter, 0), (SummaryWriter, 2)):
        with kind(logdir=str(tmp_path), purge_step=first or None) as writer:
            for step in range(first, first + 3):
                writer.add_scalar("val loss", first, step)
                writer.add_scalars("a b", {"c": first}, step)
    for series in (read_tb(tmp_path)["val_loss"], read_tb(tmp_path / "a b/c")["a_b"]):
        assert series.value.tolist() == [0, 0, 2, 2, 2]


def test_a_video_in_another_layout(tmp_path):
    clips = np.random.default_rng(0).random((1, 2, 3, 4, 5))
    with SummaryWriter(tmp_path) as writer:
        writer.add_video("v", clips)
        writer.add_video("v", clips.transpose(0, 1, 3, 4, 2), dataformats="NTHWC")
        with pytest.raises(ValueError, match="dataformats"):
            writer.add_video("v", clips, dataformats="THWC")
    first, second = read_summaries(tmp_path)
    assert first.encoded == second.encoded
