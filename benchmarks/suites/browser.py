"""The widget on the 48-layer dump, in JupyterLab and headless Chromium, with no GPU.

A graph is timed in the page, from a change of its radius to the frame after the nodes in sight are in: the
kernel's answer, the layout and the drawing. That is once the passes have been compared, which until then
takes one of the cores. The longest task is the page's, over all that and a tour of every tab.
"""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Page

from benchmarks.dumps import transformer_dump
from benchmarks.figure import Figure
from benchmarks.jupyter import App, chromium, command, jupyter, run_cells
from hloscope import load, units

_RADII = (4, 6, 9, 14, 20, 3)
_WATCH_TASKS = """() => {
  window.longest = 0;
  new PerformanceObserver((list) => {
    for (const task of list.getEntries()) window.longest = Math.max(window.longest, task.duration);
  }).observe({ type: "longtask" });
}"""
_TIME_A_GRAPH = """async (input, radius) => {
  const pane = input.closest("section"), frame = () => new Promise(requestAnimationFrame);
  const old = pane.querySelector(".node"), start = performance.now();
  input.value = radius;
  input.dispatchEvent(new Event("input", { bubbles: true }));
  while (old.isConnected && performance.now() - start < 5000) await frame();
  await frame();
  return [Number(/(\\d+) nodes/.exec(pane.textContent)[1]), (performance.now() - start) / 1000];
}"""


def measure() -> Iterator[Figure]:
    dump = transformer_dump(48)
    fusions = [
        each.name for each in load(dump).timeline.final.module.entry.instructions if each.kind == "fusion"
    ]
    with tempfile.TemporaryDirectory() as folder, jupyter(Path(folder)) as lab, chromium() as browser:
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        lab.open_lab(
            page, name := lab.write_notebook("large.ipynb", f"import hloscope\nhloscope.show({str(dump)!r})")
        )
        app = App(run_cells(page))
        app.root.hover(timeout=120_000)
        page.evaluate(_WATCH_TASKS)
        app.tab("Explore")
        app.settle()
        app.root.get_by_role("button", name="compared").wait_for(state="detached", timeout=600_000)
        views = [view for centre in fusions[100 :: len(fusions) // 5] for view in _graphs(app, centre)]
        _tour(app, page)
        longest = page.evaluate("window.longest") / 1000
        command(page, "docmanager:save")
        size = (lab.root / name).stat().st_size
    for title, low, high in (("up to 100", 0, 100), ("101 to 300", 100, 300)):
        times = [seconds for nodes, seconds in views if low < nodes <= high]
        ours = f"median {units.seconds(statistics.median(times))} of {len(times)} views"
        result = f"slowest {units.seconds(max(times))}"
        yield Figure(f"A graph of {title} nodes", ours, "", result, "250 ms", max(times) <= 0.25)
    yield Figure(
        "The page's longest task", "", "", units.seconds(longest), "no freeze: 200 ms", longest <= 0.2
    )
    yield Figure("The saved notebook", "", "", units.byte_size(size), "under 1 MB", size < 1e6)


def _graphs(app: App, centre: str) -> Iterator[tuple[int, float]]:
    app.find(f"name:{centre}")
    app.root.locator(".selected.node, .selected.cluster").first.wait_for()
    app.settle()
    for radius in _RADII:
        yield app.root.get_by_label("Radius").evaluate(_TIME_A_GRAPH, radius)


def _tour(app: App, page: Page) -> None:
    for tab in ("Overview", "Costs", "Workbench", "Explore", "Diff"):
        app.tab(tab)
        app.settle()
    for _ in range(5):
        page.keyboard.press("[")
        app.settle()
