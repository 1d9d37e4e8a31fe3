import pytest
from playwright.sync_api import expect

from benchmarks.jupyter import PATIENCE_MS, chromium, has_chromium, jupyter
from tests.frontends.programs import write_dump

NO_MODEL = "widget model not found"
"""Jupyter logs this for every widget whose kernel has gone."""

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="session", autouse=True)
def needs_chromium():
    if not has_chromium():
        pytest.skip("needs Chromium: install it, or run `playwright install chromium`")


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    write_dump(root / "dump")
    write_dump(root / "other", "sin")
    with jupyter(root) as server:
        yield server


@pytest.fixture
def page():
    """A test fails if its page logs an error. Playwright holds the event loop, so it lives for one test."""
    errors = []
    with chromium() as browser:
        page = browser.new_page(
            viewport={"width": 1600, "height": 1100}, permissions=["clipboard-read", "clipboard-write"]
        )
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda each: each.type == "error" and errors.append((each.text, each.location)))
        page.on("pageerror", lambda error: errors.append(error.stack))
        yield page
    assert not [each for each in errors if not is_notebooks_own(str(each)) and NO_MODEL not in str(each)]


def is_notebooks_own(error):
    """Notebook 7 logs errors as it starts, with no extension installed as well. A widget's code is a blob."""
    return "/static/notebook/" in error and "blob:" not in error and "hloscope" not in error
