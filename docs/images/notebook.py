"""Takes the pictures of the notebook in a real JupyterLab: `python -m docs.images.notebook`.

With a folder as its argument, it writes every tab there instead: light and dark, narrow and wide.
"""

import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.jupyter import App, chromium, command, jupyter, run_cells

_CELL = """import jax, jax.numpy as jnp, numpy as np, hloscope

def loss(params, tokens):
    with jax.named_scope("embed"):
        x = jax.nn.one_hot(tokens, 4000) @ params["table"]
    with jax.named_scope("mlp"):
        h = jax.nn.gelu(x @ params["up"])
        x = x + h @ params["down"]
    with jax.named_scope("head"):
        x = x / jnp.sqrt((x**2).mean(-1, keepdims=True))
        return jax.nn.logsumexp(x @ params["head"], -1).mean()

rng = np.random.default_rng(0)
shapes = {"table": (4000, 128), "up": (128, 256), "down": (256, 128), "head": (128, 64)}
params = {name: rng.normal(0, 0.1, shape).astype("f4") for name, shape in shapes.items()}
session = hloscope.capture(jax.value_and_grad(loss), params, rng.integers(0, 4000, (8, 128)))
session.profile()  # Before the browser has anything to draw.
hloscope.show(session)"""


def _tour(app: App) -> Iterator[str]:
    """Yields each tab once it shows something worth seeing."""
    app.tab("Overview")
    yield "overview"
    app.tab("Workbench")
    yield "workbench"
    app.tab("Explore")
    app.line("Python", "jnp.sqrt").click()
    app.settle()
    app.press("Neighbourhood")
    yield "explore"
    app.press("Neighbourhood")
    app.tab("Costs")
    yield "costs"
    app.tab("Diff")
    passes = app.root.get_by_label("Pass", exact=True)
    passes.select_option(label=passes.locator("option", has_text="algsimp").first.inner_text())
    yield "diff"
    passes.select_option(index=passes.locator("option").count() - 1)


def _take(folder: Path, looks: list[tuple[str, int]]) -> None:
    with tempfile.TemporaryDirectory() as root, jupyter(Path(root)) as lab, chromium() as browser:
        page = browser.new_page()
        lab.open_lab(page, lab.write_notebook("tour.ipynb", _CELL))
        command(page, "application:toggle-left-area")
        app = App(run_cells(page))
        app.press("Try the fix")
        app.pane("Trial").locator(".sample").first.wait_for()
        app.press("Write it as a patch")
        app.root.get_by_text("Copy the new cell").wait_for()
        for theme, width in looks:
            page.set_viewport_size({"width": width, "height": 1100})
            command(page, "apputils:change-theme", theme=f"JupyterLab {theme}")
            page.wait_for_function(f"document.body.dataset.jpThemeName == 'JupyterLab {theme}'")
            for name in _tour(app):
                app.settle()
                suffix = f"-{theme}-{width}" if looks[1:] else ""
                app.root.screenshot(path=folder / f"{name}{suffix}.png")


if __name__ == "__main__":
    if sys.argv[1:]:
        _take(Path(sys.argv[1]), list(itertools.product(("Light", "Dark"), (1600, 900))))
    else:
        _take(Path(__file__).parent, [("Light", 1500)])
