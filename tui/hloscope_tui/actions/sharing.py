"""The clipboard, and files to send to someone."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from hloscope.atomic import expanded, write_atomically
from hloscope.progress import Progress
from hloscope.units import count
from hloscope_tui.model.compilation import Compilation
from hloscope_tui.pages.tree import TreeNode
from hloscope_tui.prompt import Prompt

if TYPE_CHECKING:
    from hloscope_tui.app import Browser


def copy_row(browser: "Browser") -> None:
    if len(page := browser.active.page):
        _copy(browser, page.plain(browser.active.cursor), "the line")


def copy_computation(browser: "Browser") -> None:
    if (selection := browser.selected) is None:
        browser.tell("Move onto an instruction first.")
        return

    def work(_: Progress) -> list[str]:
        module = selection.spot.module
        owner, lines = module.owners[selection.name].name, module.lines()
        own = [at for at, line in enumerate(lines) if line.computation == owner]
        return [line.text for line in lines[own[0] : own[-1] + 1]]

    browser.lanes.run(
        "export", "Copying", work, lambda lines: _copy(browser, "\n".join(lines), count(len(lines), "line"))
    )


def choose_export(browser: "Browser") -> None:
    compilation, page = browser.compilation, browser.main.page
    rival = browser.workspace.rival_of(compilation)
    stem = "".join(each if each.isalnum() or each in "_-" else "_" for each in compilation.timeline.name)

    def ask(suffix: str, save: Callable[[Path], object]) -> None:
        names = (Path(f"{stem}{f'-{number}' if number > 1 else ''}{suffix}") for number in range(1, 10_000))
        free = next(name for name in names if not name.exists())
        browser.prompt = Prompt(
            "Save as", "a file name", lambda text: _confirm(browser, text, save), str(free)
        )

    def write(path: Path, work: Callable[[Progress], object]) -> None:
        browser.lanes.run(
            "export", "Writing", work, lambda _: browser.tell(f"Wrote {path.resolve()}", "good")
        )

    def screen(path: Path) -> None:
        def take() -> None:
            picture = screen_as_svg(browser, f"hloscope {stem}")
            write(path, lambda _: path.write_text(picture, encoding="utf-8"))

        browser.call_after_refresh(take)  # Once the prompt has gone.

    def text(path: Path) -> None:
        write(
            path, lambda _: path.write_text("".join(line + "\n" for line in page.as_text()), encoding="utf-8")
        )

    def report(path: Path) -> None:
        write(path, lambda progress: _write_report(rival, compilation, path, progress))

    def session(path: Path) -> None:
        write(path, lambda progress: compilation.session().save(path, progress=progress))

    kinds = {
        f"An HTML report of {'the two compilations' if rival else 'this module'}": (".html", report),
        "The screen, as SVG": (".svg", screen),
        "All of the main pane, as text": (".txt", text),
        "A saved session, with its trials": (".hloscope", session),
    }
    if changed := compilation.origin.stablehlo:
        kinds["The StableHLO of the newest good trial"] = (
            ".tuned.mlir",
            lambda path: write(path, lambda _: write_atomically(path, changed.encode())),
        )
    patches = (outcome.patch and outcome.patch.diff for outcome, _ in reversed(compilation.origin.trials))
    if patch := next(filter(None, patches), None):
        kinds["The newest patch, for git apply"] = (
            ".patch",
            lambda path: write(path, lambda _: write_atomically(path, patch.encode())),
        )
    browser.menu.offer(
        "Export", [TreeNode([(label, "")], functools.partial(ask, *how)) for label, how in kinds.items()]
    )


def screen_as_svg(browser: "Browser", title: str) -> str:
    """Without Rich's web fonts, so that opening it fetches nothing."""
    return re.sub(r"@font-face \{.*?\}", "", browser.export_screenshot(title=title), count=2, flags=re.DOTALL)


def _write_report(base: Compilation | None, compilation: Compilation, path: Path, progress: Progress) -> None:
    from hloscope.compare.diff import diff
    from hloscope.frontends.report import write_report

    session = compilation.session()
    write_report(diff(base.session(), session) if base else session, path, progress)


def _confirm(browser: "Browser", text: str, save: Callable[[Path], object]) -> None:
    path = expanded(text.strip())
    if not text.strip():
        return
    if os.path.lexists(path):
        choices = [
            TreeNode([("Keep it", "")], lambda: None),
            TreeNode([("Replace it", "warning")], lambda: save(path)),
        ]
        browser.menu.offer(f"{path.name} exists", choices)
    else:
        save(path)


def _copy(browser: "Browser", text: str, what: str) -> None:
    """By OSC 52, which the terminal acts on at the near end of SSH."""
    browser.copy_to_clipboard(text.encode(errors="replace").decode())
    browser.tell(f"Sent {what} to the terminal's clipboard.", "good")
