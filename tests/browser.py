"""Browser test helpers. They use the system's headless Chromium, so nothing is downloaded."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def open_browser_page():
    """Yield a Playwright page. Any JavaScript error on it fails the test."""
    if not (executable := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    errors = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=executable).new_page()
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


def fits_viewport_width(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    return page.evaluate("document.documentElement.scrollWidth") <= width
