import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="class")
def browser():
    """Playwright keeps an event loop running, so only the tests of one class share a browser."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Requests to anything but this machine are refused and listed in `page.outside`."""
    with browser.new_page() as page:
        page.outside = []
        page.route(
            lambda url: not url.startswith(("file:", "http://127.0.0.1")),
            lambda route: (page.outside.append(route.request.url), route.abort()),
        )
        yield page
