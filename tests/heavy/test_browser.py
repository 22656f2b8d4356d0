"""Real runs, in real TensorBoard, in a real browser."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tbwriter import SummaryWriter
from tests.support.board import tensorboard
from tests.support.browser import page_for
from tests.support.kinds import log_every_kind
from tests.support.own_board import own_board
from tests.support.processes import wait_for
from tests.support.scripts import run_example

SHOWN = {  # by dashboard: something that is there only once the run's data is drawn
    "timeseries": "scalar-card line-chart",
    "scalars": "tf-scalar-card .main-line, tf-scalar-card .line-plot path",
    "custom_scalars": "tf-custom-scalar-margin-chart-card .area-plot path",
    "images": "tf-image-loader img[src*='individualImage']",
    "audio": "tf-audio-loader audio[src*='individualAudio']",
    "histograms": "vz-histogram-timeseries .histogram path",
    "distributions": "vz-distribution-chart .area-plot path",
    "text": "tf-text-loader strong:has-text('inside')",
    "pr_curves": "tf-pr-curve-card .line-plot path",
    "mesh": "tf-mesh-loader canvas",
    "graphs": "tf-graph-scene .node >> text=Sequential",
    "hparams": "tf-hparams-table-view >> text=0.020000",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("browser")
    run_example("torch_loop.py", directory)
    (path,) = (directory / "runs").iterdir()
    with SummaryWriter(path.parent / "~kinds") as writer:
        log_every_kind(writer)
    return path


@pytest.mark.parametrize("serve", [lambda path: tensorboard(path, "rust"), own_board])
def test_every_dashboard_shows_the_runs(run, serve):
    with serve(run.parent) as board, page_for(board.url) as page:
        for dashboard, selector in SHOWN.items():
            page.goto(f"{board.url}/#{dashboard}")
            expect(page.locator(selector).first).to_be_attached(timeout=60_000)
        page.goto(f"{board.url}/#projector")
        points = page.frame_locator("iframe").frame_locator("iframe").locator(".numDataPoints")
        expect(points).to_have_text(re.compile("^(5|512)$"), timeout=60_000)  # either run's


def test_a_live_run_grows_and_is_taken_back(tmp_path):
    def log(steps, **options):
        with SummaryWriter(tmp_path, **options) as writer:
            writer.add_series("loss", np.sqrt(steps), steps)

    def expect_last_step(step):
        wait_for(lambda: board.scalars(".", "loss")[-1][0] == step)
        page.get_by_label("Reload", exact=False).or_(page.locator(".reload-button")).first.click()
        cells = page.locator("scalar-card tb-data-table-content-cell")
        expect(cells.get_by_text(str(step), exact=True)).to_be_visible(timeout=60_000)

    log(range(100))
    with own_board(tmp_path) as board, page_for(board.url) as page:
        page.goto(f"{board.url}/#timeseries")
        expect_last_step(99)
        log(range(100, 700))
        expect_last_step(699)
        log(range(300, 310), purge_step=300)
        expect_last_step(309)
