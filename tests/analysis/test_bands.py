import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import tbwriter
from tbwriter import Run, Runs, Series
from tbwriter._analysis import curves


def run(steps, values, times=None, **hparams):
    times = np.array(steps if times is None else times, float)
    return Run({"y": Series(np.array(steps), np.array(values, float), times)}, hparams=hparams)


def runs(*members):
    return Runs({f"run{index}": member for index, member in enumerate(members)})


def band(*members, **options):
    (result,) = runs(*members).aggregate("y", **options).values()
    return result


def test_runs_are_interpolated_and_never_extrapolated():
    seeds = run([10, 30], [1, 3]), run([12, 27], [2, 5])
    found = band(*seeds, grid=[0, 20, 30])
    np.testing.assert_allclose(found.center, [np.nan, 2.8, 3])
    assert found.count.tolist() == [0, 2, 1]
    found = band(*seeds)
    assert (found.step.tolist(), found.count.tolist()) == ([10, 12, 27, 30], [1, 2, 2, 1])
    assert band(*seeds, grid=3).step.tolist() == [10, 20, 30]


def test_repeated_steps_are_averaged_first():
    assert band(run([2, 1, 1], [9, 1, 3]), run([1, 2], [4, 9])).center.tolist() == [3, 9]


VALUES = [1, 2, 4, 8, 16, 32, 64, 1000]


@pytest.mark.parametrize("count", [1, 2, 5, 8])
def test_centres_and_bands(count):
    values = np.array(VALUES[:count])
    seeds = [run([0], [value]) for value in values[::-1]]
    middle = values[count // 4 : count - count // 4]
    for center, expected in (
        ("mean", values.mean()),
        ("median", np.median(values)),
        ("iqm", middle.mean()),
    ):
        assert band(*seeds, center=center).center == pytest.approx([expected])
    deviation = values.std(ddof=1) if count > 1 else 0
    for kind, width in (("std", deviation), ("sem", deviation / count**0.5)):
        found = band(*seeds, band=kind)
        assert [*found.low, *found.high] == pytest.approx(values.mean() + np.array([-width, width]))
    found = band(*seeds, band="minmax")
    assert [*found.low, *found.high] == [1, values[-1]]


@pytest.mark.parametrize(("center", "statistic"), [("mean", np.mean), ("median", np.median)])
def test_the_bootstrap_is_seeded_and_agrees_with_plain_resampling(center, statistic):
    rng = np.random.default_rng(1)
    values = rng.normal(size=40)
    seeds = [run([0], [value]) for value in values]
    first, second = (band(*seeds, center=center, band="bootstrap") for _ in range(2))
    expected = np.percentile(statistic(rng.choice(values, (20_000, 40)), axis=1), [2.5, 97.5])
    assert [*first.low, *first.high] == [*second.low, *second.high]
    assert [*first.low, *first.high] == pytest.approx(expected, abs=0.05)


def test_smoothing_is_debiased():
    values = np.random.default_rng(0).normal(5, size=300)
    expected = [
        np.average(values[: n + 1], weights=0.9 ** np.arange(n, -1, -1)) for n in range(300)
    ]
    np.testing.assert_allclose(band(run(range(300), values), smoothing=0.9).center, expected)


def test_elapsed_time():
    found = band(run([0, 1], [0, 4], [100, 104]), run([0, 9], [2, 2], [500, 502]), x="time")
    assert (found.step.tolist(), found.center.tolist()) == ([0, 2, 4], [1, 2, 4])


def test_a_run_that_diverges_stops_counting():
    with pytest.warns(UserWarning, match="NaN or infinite.*'run1'"):
        found = band(run([0, 1], [1, 1]), run([0, 1], [3, np.inf]))
    assert (found.center.tolist(), found.count.tolist()) == ([2, 1], [2, 1])
    with pytest.warns(UserWarning, match="NaN or infinite"):
        found = band(run(range(4), [1, np.nan, np.inf, 1]), run([0, 3], [3, 3]), smoothing=0.5)
    np.testing.assert_allclose(found.center, [2, 3, 3, 2])
    assert found.count.tolist() == [2, 1, 1, 2]
    with pytest.warns(UserWarning, match="NaN or infinite"):
        assert band(run([1], [np.nan])).count.tolist() == [0]


def test_a_point_without_a_time_is_not_on_the_time_axis():
    series = Series(np.arange(3), np.array([1.0, 2, 3]), np.array([5, np.nan, 7]))
    found = band(Run({"y": series}), x="time")
    assert (found.step.tolist(), found.center.tolist()) == ([0, 2], [1, 3])


def test_sub_runs_are_not_taken_for_seeds_silently():
    parts = {"a": run([0], [0], lr=1), "a/train": run([0], [1]), "a/val": run([0], [9])}
    with pytest.warns(UserWarning, match="'train', 'val' are averaged"):
        Runs(parts).aggregate("y", "lr")
    bands = Runs(parts).aggregate("y", ["lr", "sub_run"])
    assert {key: b.center[0] for key, b in bands.items()} == {
        (1, "train"): 1,
        (1, "val"): 9,
        (1, None): 0,
    }


def test_awkward_hyperparameters():
    sweep = runs(*(run([0], [0], **{"a/b": {"c": 2**60 + n}}) for n in (1, 2)), run([0], [0], d=1))
    assert list(sweep.aggregate("y", "a/b/c")) == [(2**60 + 1,), (2**60 + 2,), (None,)]
    assert sweep.summary()["a/b/c"].tolist()[:2] == [2**60 + 1, 2**60 + 2]


def test_groups():
    sets = [{"hs": [8, [1]], "o": {"lr": 2}}, {"o": {"lr": 1}}, {"hs": [8, [1]], "o": {"lr": 2}}]
    sweep = runs(*(run([0], [index], **hparams) for index, hparams in enumerate(sets)))
    assert list(sweep.aggregate("y")) == [()]
    assert list(sweep.aggregate("y", ["o/lr", "hs"])) == [(1, None), (2, (8, (1,)))]
    assert sweep.aggregate("y", "hs")[((8, (1,)),)].count == [2]
    assert list(sweep.aggregate("y", lambda each: "hs" in each.hparams)) == [False, True]
    with pytest.warns(UserWarning, match="no hyperparameter 'hss'.*'hs'"):
        sweep.aggregate("y", "hss")


def test_runs_without_the_tag():
    sweep = runs(run([0], [1]), Run({}))
    with pytest.warns(UserWarning, match="no 'y': 'run1'"):
        assert sweep.aggregate("y")[()].count == [1]
    with pytest.raises(KeyError, match="did you mean 'y'"):
        sweep.aggregate("yy")


@pytest.mark.parametrize(
    "options",
    [{"center": "mode"}, {"band": "x"}, {"x": "y"}, {"smoothing": 1}, {"grid": 0}, {"by": 3}],
)
def test_bad_options(options):
    with pytest.raises(tbwriter.Error, match=next(iter(options))):
        band(run([0], [1]), **options)


def test_a_plot_keeps_spikes_and_takes_labels_as_text():
    values = np.zeros(1_000_000)
    values[[123_457, 700_001]] = 50, -9
    sweep = runs(*(run(np.arange(len(values)), values + shift, _a="$\\x$") for shift in (-1, 1)))
    axes = Figure().subplots()
    assert sweep.plot("y", by=["_a"], ax=axes, band="minmax") is axes
    x, y = axes.lines[0].get_data()
    assert len(x) < 7000 and (x[y.argmax()], y.max(), y.min()) == (123_457, 50, -9)
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == 51
    assert len(axes.get_legend().get_texts()) == 1
    axes.figure.savefig(io.BytesIO())  # "$\x$" would be an error as mathematics


@pytest.mark.parametrize("cells", [10**7, 10])
def test_spikes_survive_the_default_grid(monkeypatch, cells):
    monkeypatch.setattr(curves, "_GRID_CELLS", cells)
    steps = np.arange(20_000)
    found = band(run(steps, 100 * (steps == 5000)), run(2 * steps, 0 * steps), band="minmax")
    assert found.high.max() == 100 and (len(found.step) < 30_000) == (cells == 10)
