"""A real JupyterLab and a real Chromium, for the browser's tests, benchmark and screenshots."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import Browser, Locator, Page, sync_playwright

_EXTENSION = Path(__file__).parents[1] / "labextension"
_OFFLINE = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}
PATIENCE_MS = 40_000


@dataclass(frozen=True, slots=True)
class Jupyter:
    url: str
    token: str
    root: Path

    def open(self, page: Page, route: str) -> None:
        page.set_default_timeout(PATIENCE_MS)
        page.goto(f"{self.url}{route}{'&' if '?' in route else '?'}token={self.token}")
        page.wait_for_function("window.jupyterapp")
        page.evaluate("jupyterapp.restored")

    def open_lab(self, page: Page, path: str = "") -> None:
        """In a workspace of its own, so that it has no tabs of an earlier page."""
        self.open(page, f"lab/workspaces/{secrets.token_hex(4)}{path and f'/tree/{path}'}")

    def write_notebook(self, name: str, *cells: str) -> str:
        blank: dict[str, object] = {
            "cell_type": "code",
            "metadata": {},
            "outputs": [],
            "execution_count": None,
        }
        notebook = {
            "cells": [{**blank, "id": f"c{number}", "source": cell} for number, cell in enumerate(cells)],
            "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
            "nbformat": 4,
            "nbformat_minor": 5,
        }
        (self.root / name).write_text(json.dumps(notebook))
        return name


@dataclass(frozen=True, slots=True)
class App:
    """One hloscope on a page, by the names that a user sees."""

    root: Locator

    def tab(self, name: str) -> None:
        self.root.get_by_role("tab", name=name).click()

    def press(self, button: str) -> None:
        self.root.get_by_role("button", name=button, exact=True).first.click()

    def find(self, query: str) -> None:
        self.root.get_by_label("Search").fill(query)
        self.root.locator(".hits").get_by_role("option").first.click()

    def settle(self) -> None:
        """Until nothing is loading, twice in a row: one answer often leads to the next request."""
        busy = self.root.locator(":is(.waiting, .stale, footer .progress):visible")
        for _ in range(2):
            self.root.page.wait_for_timeout(300)
            busy.first.wait_for(state="detached", timeout=5 * PATIENCE_MS)

    def pane(self, title: str) -> Locator:
        return self.root.get_by_role("region", name=title, exact=True)

    def line(self, pane: str, text: str) -> Locator:
        return self.pane(pane).locator(".cm-line", has_text=text).first

    def selected_line(self, pane: str) -> Locator:
        return self.pane(pane).locator(".row-selected")


def run_cells(page: Page) -> Locator:
    """Runs the notebook that is open, and returns its widgets."""
    page.wait_for_function(
        "jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    command(page, "notebook:run-all-cells")
    return page.locator(".hloscope")


def add_cell(page: Page, code: str) -> Locator:
    """Runs a new last cell, and returns its outputs."""
    count = page.evaluate(
        """code => {
          const { content } = jupyterapp.shell.currentWidget;
          content.model.sharedModel.addCell({ cell_type: "code", source: code });
          content.activeCellIndex = content.widgets.length - 1;
          return content.widgets.length;
        }""",
        code,
    )
    command(page, "notebook:run-cell")
    return page.locator(".jp-Cell").nth(count - 1).locator(".jp-OutputArea-output")


def reload(page: Page) -> None:
    page.reload()
    page.wait_for_function("window.jupyterapp")
    page.evaluate("jupyterapp.restored")


def command(page: Page, name: str, **arguments: object) -> None:
    page.evaluate(
        "([name, given]) => jupyterapp.commands.execute(name, given).then(() => {})", [name, arguments]
    )


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    """The system's if it has one, and otherwise that of `playwright install chromium`."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=_installed(), args=["--disable-gpu", *_OFFLINE])


def has_chromium() -> bool:
    with sync_playwright() as playwright:
        return Path(_installed() or playwright.chromium.executable_path).exists()


def _installed() -> str | None:
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@contextlib.contextmanager
def jupyter(root: Path) -> Iterator[Jupyter]:
    """Serves `root` on the loopback address, with this checkout's extension and none of the user's setup."""
    with tempfile.TemporaryDirectory() as folder:
        home, token = Path(folder), secrets.token_hex(16)
        shutil.copytree(_EXTENSION / "prebuilt", home / "labextensions/hloscope")
        shutil.copy(_EXTENSION / "server-config.json", home / "jupyter_server_config.json")
        for plugin, settings in _SETTINGS.items():
            path = home / "lab/user-settings" / f"{plugin}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(settings))
        places = [
            "JUPYTER_CONFIG_DIR",
            "JUPYTER_DATA_DIR",
            "JUPYTER_RUNTIME_DIR",
            "IPYTHONDIR",
            "XDG_CACHE_HOME",
        ]
        environment = os.environ | dict.fromkeys(places, folder) | {"JUPYTER_PREFER_ENV_PATH": "0"}
        arguments = [
            *("--ip=127.0.0.1", "--port=0", "--no-browser", "--allow-root", f"--ServerApp.root_dir={root}"),
            *(f"--IdentityProvider.token={token}", "--LabApp.extension_manager=readonly"),
            *("--LabApp.expose_app_in_browser=True", "--JupyterNotebookApp.expose_app_in_browser=True"),
            *("--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"),
        ]
        with (home / "log").open("w") as log:
            server = subprocess.Popen(
                [sys.executable, "-m", "jupyterlab", *arguments], env=environment, stdout=log, stderr=log
            )
        try:
            yield Jupyter(_url_of(server, home), token, root)
        finally:
            server.terminate()
            server.wait()


def _url_of(server: subprocess.Popen[bytes], home: Path) -> str:
    while server.poll() is None:
        with contextlib.suppress(OSError, ValueError):
            return str(json.loads((home / f"jpserver-{server.pid}.json").read_text())["url"])
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'log').read_text()}")
