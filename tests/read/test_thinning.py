import itertools
import tracemalloc

import numpy as np
import pytest

from tbwriter import Series
from tbwriter._read.thinning import Thinner, thin

pytestmark = pytest.mark.filterwarnings("error")


def series_of(values, dtype=np.float32):
    steps = np.arange(len(values))
    return Series(steps, np.asarray(values, dtype), steps + 0.5)


def part(series, selection):
    return series.step[selection], series.value[selection], series.wall_time[selection]


@pytest.mark.parametrize("noise", ["normal", "exponential", "uniform"])
def test_twenty_spikes_in_a_million_noisy_points_are_all_shown(noise):
    rng = np.random.default_rng(1)
    values = getattr(rng, noise)(size=1_000_000)
    spikes = rng.choice(len(values), 20, replace=False)
    values[spikes] += rng.choice([-1, 1], 20) * (20 if noise == "exponential" else 9 * values.std())
    values += 100 * np.exp(-np.arange(len(values)) / 50_000)
    assert set(spikes) <= set(thin(series_of(values), 1000).step)


def test_plateaus_bursts_and_wide_spikes_crowd_out_no_spike():
    rng = np.random.default_rng(2)
    values = rng.normal(size=300_000)
    values[10_000:15_000] += 1000
    values[20_000:23_000] *= 100
    spikes = np.arange(30_000, 290_000, 13_001)
    for offset, share in enumerate([1, 0.9, 0.8, 0.7, 0.6, 0.5]):
        values[spikes + offset] = share * np.linspace(15, 50, len(spikes))
    values[-2] = 15
    assert {*spikes, len(values) - 2} <= set(thin(series_of(values), 1000).step)


def test_of_too_many_spikes_the_largest_take_a_tenth():
    values = np.random.default_rng(3).normal(size=200_000)
    spikes = np.arange(301, 200_000, 500)
    values[spikes] = np.linspace(100, 200, len(spikes))
    shown = thin(series_of(values), 1000)
    assert set(spikes[-97:]) <= set(shown.step)
    assert (shown.value > 50).sum() <= 100


@pytest.mark.parametrize("length", [1001, 3001, 50_000, 400_000])
def test_the_rest_is_even_and_keeps_the_mean_of_a_skewed_loss(length):
    whole = series_of(np.random.default_rng(4).exponential(size=length))
    shown = thin(whole, 1000)
    assert np.diff(shown.step).max() <= max(2, 1.8 * length / 1000)
    assert shown.value.mean() == pytest.approx(1, abs=0.2)
    assert {0, length - 1, whole.value.argmin(), whole.value.argmax()} <= set(shown.step)


def test_the_first_places_where_values_stop_being_finite_are_shown():
    values = np.random.default_rng(5).normal(size=100_000)
    values[[1_001, 7_003]] = np.nan, -np.inf
    values[20_033:20_500], values[60_001::2] = np.inf, np.nan
    values[[333, 555, 70_002]] = -50, 50, 30
    assert {1_001, 7_003, 20_033, 60_001, 333, 555, 70_002} <= set(
        thin(series_of(values), 200).step
    )


@pytest.mark.parametrize("seed", range(40))
def test_the_points_are_real_and_do_not_depend_on_the_batches(seed):
    rng = np.random.default_rng(seed)
    length, most = int(10 ** rng.uniform(0, 4.6)), int(10 ** rng.uniform(0, 3.3))
    values = rng.standard_cauchy(length).round(seed % 3)
    for special in [np.nan, np.inf, -3e38, 3e38][: seed % 5]:
        values[rng.random(length) < 10 ** rng.uniform(-4, 0)] = special
    whole, thinner = series_of(values, [np.float32, np.float64][seed % 2]), Thinner(most)
    for start, stop in itertools.pairwise([0, *sorted(rng.integers(0, length, 30)), length]):
        thinner.add(*part(whole, slice(start, stop)))
        if rng.random() < 0.2:
            assert thinner.series() == thin(Series(*part(whole, slice(stop))), most)
    shown = thinner.series()
    assert shown == thin(whole, most) == Series(*part(whole, shown.step))
    assert shown.value.dtype == whole.value.dtype
    assert len(shown) == min(length, most)
    assert (np.diff(shown.step) > 0).all()


def test_values_that_widen_on_the_way_lose_nothing():
    values = np.random.default_rng(6).normal(size=9000)
    values[:5000] = values[:5000].astype(np.float32)
    whole, thinner = series_of(values, np.float64), Thinner(100)
    thinner.add(*part(series_of(values), slice(5000)))
    thinner.add(*part(whole, slice(5000, None)))
    assert thinner.series() == thin(whole, 100)


def test_memory_does_not_grow_with_the_points():
    batch, thinner = series_of(np.random.default_rng(7).normal(size=10_000)), Thinner(1000)
    tracemalloc.start()
    for _ in range(200):
        thinner.add(*part(batch, slice(None)))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 150_000
