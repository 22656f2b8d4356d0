"""Headless Chromium, which may load nothing but one address."""

import contextlib
import os
import shutil

from playwright.sync_api import sync_playwright

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextlib.contextmanager
def page_for(url):
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        page = browser.new_page(viewport={"width": 1300, "height": 800})
        page.route(lambda asked: not asked.startswith(url), lambda route: route.abort())
        yield page
        browser.close()
