import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tbwriter
from tbwriter import ScoreTracker, SummaryWriter, read_tb


@pytest.fixture
def writer(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        yield writer


def curves(writer):
    writer.flush()
    return {tag: series.value.tolist() for tag, series in read_tb(writer.log_dir).items()}


def test_two_episodes_on_one_step(writer):
    tracker = ScoreTracker(writer, prefix="eval/")
    tracker.record(10, 5)
    last = tracker.record(score=np.float32(20), step=5)
    assert (last.score, last.score_avg, last.score_smooth) == pytest.approx((20, 15, 0.299))
    assert curves(writer) == {
        "eval/score": [10, 20],
        "eval/score_avg": [10, 15],
        "eval/score_smooth": pytest.approx([0.1, 0.299]),
    }


def test_the_window_forgets_completely(writer):
    tracker = ScoreTracker(writer)
    averages = [tracker.record(score, 0).score_avg for score in [1e30, *range(150)]]
    assert averages[100:] == [index + 49.5 for index in range(51)]


def test_debias(writer):
    tracker = ScoreTracker(writer, debias=True)
    assert [tracker.record(7, step).score_smooth for step in range(50)] == [7] * 50
    tracker = ScoreTracker(writer, debias=True, smoothing=0.5)
    assert [tracker.record(s, 0).score_smooth for s in (3, 6)] == pytest.approx([3, 5])


@pytest.mark.parametrize("odd", [math.nan, -math.inf])
def test_a_score_that_is_not_finite(writer, odd):
    tracker = ScoreTracker(writer)
    tracker.record(10, 0)
    with pytest.warns(UserWarning, match="left out of the averages"):
        assert tracker.record(odd, 1).score_avg == 10
    tracker.record(20, 2)
    np.testing.assert_array_equal(curves(writer)["score"], [10, odd, 20])
    assert curves(writer)["score_avg"] == [10, 15]


def test_a_bad_episode_changes_nothing(writer):
    tracker = ScoreTracker(writer)
    for score, step in (("1", 0), (1, 2**63)):
        with pytest.raises(tbwriter.Error, match="'score'"):
            tracker.record(score, step)
    assert tracker.record(4, 9).score_avg == 4
    writer.log({"own": 1})
    writer.flush()
    assert read_tb(writer.log_dir)["own"].step == [0]


@pytest.mark.parametrize("options", [{"window": 0}, {"window": 1.5}, {"smoothing": 1}], ids=str)
def test_bad_options(writer, options):
    with pytest.raises(tbwriter.Error, match=next(iter(options))):
        ScoreTracker(writer, **options)


def test_threads_share_one_sequence(writer):
    tracker = ScoreTracker(writer, window=3)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(tracker.record, range(3000), range(3000)))
    logged = curves(writer)
    assert sorted(logged["score"]) == list(range(3000))
    assert logged["score_avg"][2:] == pytest.approx(
        np.convolve(logged["score"], [1 / 3] * 3, "valid")
    )


def test_a_copy_keeps_the_statistics(writer):
    tracker = ScoreTracker(writer)
    tracker.record(10, 0)
    assert pickle.loads(pickle.dumps(tracker.record))(20, 1).score_avg == 15


@pytest.mark.parametrize("options", [{}, {"debias": True, "window": 7, "prefix": "a[0]/"}], ids=str)
def test_from_log_continues_as_if_the_run_had_never_stopped(tmp_path, options):
    scores = np.random.default_rng(0).normal(50, 20, 200)
    plans = {"whole": [(None, 200)], "resumed": [(None, 150), (100, 200)]}
    for name, plan in plans.items():
        for purge_step, stop in plan:
            with SummaryWriter(tmp_path / name, purge_step=purge_step) as writer:
                tracker = ScoreTracker.from_log(writer, **options)
                for step in range(purge_step or 0, stop):
                    tracker.record(scores[step], step)
    whole, resumed = (read_tb(tmp_path / name).to_numpy()[2] for name in plans)
    assert whole.shape == (200, 3)
    np.testing.assert_allclose(resumed, whole, rtol=1e-6)


@pytest.mark.parametrize("debias", [False, True])
def test_batches_against_their_definition(writer, debias):
    rng, batches = np.random.default_rng(0), []
    tracker = ScoreTracker(writer, window=20, debias=debias)
    equal_episodes = ScoreTracker(writer, debias=debias, prefix="equal/")
    for step in range(200):
        batches.append(rng.normal(50, 20, rng.choice([1, 1, 2, 7, 20, 45])))
        batch = batches[-1]
        if len(batch) == 1 and step % 2:
            scores = tracker.record(batch[0], step)
        else:
            scores = tracker.record_batch(batch, step)
        latest = []
        for earlier in reversed(batches):
            latest += earlier.tolist() if len(latest) < 20 else []
        smooth = [equal_episodes.record(batch.mean(), step) for _ in batch][-1].score_smooth
        assert scores == pytest.approx((batch.mean(), np.mean(latest), smooth))


def test_a_batch_is_one_point_for_each_tag(writer):
    tracker = ScoreTracker(writer, debias=True)
    assert np.isnan(tracker.record_batch([], 0)).all()
    tracker.record_batch(np.linspace(0, 100, 4096), 1)
    assert tracker.record_batch(np.empty(0), 2)[1:] == pytest.approx((50, 50))
    with pytest.warns(UserWarning, match="2 of the 4 values of 'score' at step 3 are not finite"):
        tracker.record_batch([49, np.nan, np.inf, 51], 3)
    for bad in (np.ones((2, 2)), ["a"], None):
        with pytest.raises(tbwriter.Error, match="values of 'score'"):
            tracker.record_batch(bad, 4)
    logged = {tag: list(values) for tag, values in curves(writer).items()}
    assert logged == {"episodes": [4096, 2]} | {key: [50, 50] for key in tbwriter.Scores._fields}


def test_from_log_continues_batches_and_single_episodes(tmp_path):
    rng = np.random.default_rng(0)
    with SummaryWriter(tmp_path) as writer:
        tracker = ScoreTracker(writer, window=30, prefix="a/")
        for step in range(40):
            tracker.record_batch(rng.normal(50, 20, step % 9), step)
            tracker.record(rng.normal(), step)
        resumed = ScoreTracker.from_log(writer, window=30, prefix="a/")
        expected = tracker.record_batch([1, 2], 40)
        assert resumed.record_batch([1, 2], 40) == pytest.approx(expected, rel=1e-6)
