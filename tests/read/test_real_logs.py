"""Logs that other people published, written by many libraries over ten years."""

import csv
import math

import numpy as np
import pytest

from tbwriter import Histogram, Image, Text, read_summaries, read_tb


@pytest.fixture
def events(shared):
    return shared / "real-logs" / "events"


@pytest.mark.parametrize("purge", ["never", "marked"])
def test_every_series_is_as_tensorflow_reads_it(events, purge):
    with (events.parent / "expected-scalars.tsv").open(encoding="utf-8") as file:
        expected = {
            (run, tag): (int(points), int(steps), float(total), int(odd))
            for run, tag, points, steps, total, odd in list(csv.reader(file, delimiter="\t"))[1:]
        }
    found = {}
    for folder in {path.parent for path in events.rglob("*tfevents*") if path.is_file()}:
        for tag, series in read_tb(folder, purge=purge, on_damage="ignore").items():
            finite = np.isfinite(series.value)
            total = math.fsum(series.value[finite].tolist())
            name = folder.relative_to(events.parent).as_posix()
            found[name, tag] = len(series), series.step.sum(), total, (~finite).sum()
    assert found == expected


@pytest.mark.parametrize(
    ("name", "reasons"),
    [
        ("git-lfs-pointer", ["git lfs pull"]),
        ("scala-unreadable", ["not an event file"] * 2),
        ("tf1-truncated", []),
        ("julia-empty/zero-bytes", []),
        ("julia-empty/zero-length-record", []),
    ],
)
def test_odd_files(events, name, reasons):
    damage = read_tb(events / name, on_damage="ignore").damage
    assert all(reason in found.reason for found, reason in zip(damage, reasons, strict=True))


@pytest.mark.parametrize(
    ("name", "some"),
    [
        ("lightning-2020", {"learning_rate": 0.001}),
        ("lightning-2024", {"hidden_units": 512, "lr": 0.001, "num_layers": 2}),
        ("rllib-ppo", {"lr": 0.0001}),
        ("cleanrl-ppo", {"gym_id": "CartPole-v1", "seed": 1, "gae": True, "target_kl": None}),
        ("tf2-hparams/Experiment 0", {"dropout": 0.1, "num_units": 200, "optimizer": "adam"}),
    ],
)
def test_hparams(events, name, some):
    assert read_tb(events / name).hparams.items() >= some.items()


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("tf1-mnist-summaries/train", {Histogram, Image}),
        ("tf2-images/train_data", {Image}),
        ("rllib-ppo", {Histogram}),
        ("cleanrl-ppo", {Text}),
        ("tf2-scalars/train", set()),
    ],
)
def test_summaries(events, name, kinds):
    items = list(read_summaries(events / name))
    assert set(map(type, items)) == kinds
    for item in items:
        if isinstance(item, Image):
            assert item.value.shape[:2] == (item.height, item.width)
        elif isinstance(item, Histogram):
            assert (item.value[:, 0] <= item.value[:, 1]).all() and item.value[:, 2].sum() > 0
