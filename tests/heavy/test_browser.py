"""A real run, in real TensorBoard, in a real browser."""

import os
import shutil

from playwright.sync_api import expect, sync_playwright

from tests.support.board import tensorboard
from tests.support.scripts import run_example

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
SHOWN = {  # by dashboard: something that is there only once the run's data is drawn
    "scalars": "tf-scalar-card .main-line, tf-scalar-card .line-plot path",
    "images": "tf-image-loader img[src*='individualImage']",
    "histograms": "vz-histogram-timeseries .histogram path",
    "text": "tf-text-loader strong:has-text('inside')",
    "hparams": "tf-hparams-table-view >> text=0.020000",
}


def test_the_dashboards_show_a_run(tmp_path):
    run_example("torch_loop.py", tmp_path)
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    with tensorboard(tmp_path / "runs", "rust") as board, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 1300, "height": 800})
        page.route(lambda url: not url.startswith(board.url), lambda route: route.abort())
        for dashboard, selector in SHOWN.items():
            page.goto(f"{board.url}/#{dashboard}")
            expect(page.locator(selector).first).to_be_attached(timeout=60_000)
        page.goto(f"{board.url}/#projector")
        points = page.frame_locator("iframe").frame_locator("iframe").locator(".numDataPoints")
        expect(points).to_have_text("512", timeout=60_000)
        browser.close()
