"""Headless Chromium. A test module imports the fixture `visit`."""

import functools
import shutil
from contextlib import ExitStack

import pytest

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def _is_fault(note):
    """A request that the server refused or missed is for the page itself to report."""
    return note.type == "error" and "/api/" not in note.location["url"]


@pytest.fixture
def visit():
    """Opens a URL, with Playwright's options for a page. A script's error fails the test.

    The page's `requested` lists each URL that it has asked for. From the first visit until the
    test ends, Playwright runs an event loop in this thread: start any server before that.
    """
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("chromium is not on PATH")
    sync_api = pytest.importorskip("playwright.sync_api")
    playwright = sync_api.sync_playwright()
    problems = []

    @functools.cache
    def browser():
        return stack.enter_context(playwright).chromium.launch(executable_path=path, args=_QUIET)

    def open_page(url, **options):
        page = browser().new_context(**options).new_page()
        page.set_default_timeout(15_000)
        sync_api.expect.set_options(timeout=15_000)
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda note: _is_fault(note) and problems.append(note.text))
        page.goto(url)
        return page

    with ExitStack() as stack:
        yield open_page
    assert problems == []
