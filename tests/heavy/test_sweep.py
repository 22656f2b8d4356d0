"""The sweep example, and `compare` against rliable."""

import numpy as np
import pytest
from PIL import Image

from tests.analysis.test_compare import TASKS, suite
from tests.support.scripts import run_example


def test_sweep_ends_with_the_table_and_the_figure(tmp_path):
    header, *rows, _ = run_example("sweep.py", tmp_path).splitlines()
    assert header.split()[:4] == ["env", "lr", "n", "score"]
    assert [row.split()[:3] for row in rows[4:]] == [["all", "3.0", "6"], ["all", "1.0", "6"]]
    with Image.open(tmp_path / "runs" / "sweep.png") as figure:
        assert figure.width > 1000


def test_the_figures_over_all_tasks_are_rliables():
    from rliable import metrics

    low, high = TASKS.min(axis=(0, 2)), TASKS.max(axis=(0, 2))
    scaled = dict(zip("ab", (TASKS.transpose(0, 2, 1) - low) / (high - low), strict=True))
    *_, best, other = suite().compare("y", "algo", across="env").itertuples()
    matrices = scaled[best.algo], scaled[other.algo]
    np.testing.assert_allclose(
        [best.score, other.score], list(map(metrics.aggregate_iqm, matrices))
    )
    assert other.best_wins == pytest.approx(metrics.probability_of_improvement(*matrices))
