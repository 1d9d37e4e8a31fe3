"""The time to compile, in a real kernel."""

import pytest
from playwright.sync_api import expect

from benchmarks.jupyter import App, run_cells

pytestmark = pytest.mark.browser

CELL = """import hloscope, jax.numpy as jnp, numpy as np
def f(x):
    for _ in range(8):
        x = jnp.cos(x * 0.5 + 1) @ jnp.outer(x, x / 3)
    return x
hloscope.show(f, np.ones(8, "f4"))"""


def test_a_timed_compilation_fills_the_table_and_the_timeline(lab, page):
    lab.open_lab(page, lab.write_notebook("compile-time.ipynb", CELL))
    app = App(run_cells(page).nth(0))
    app.tab("Costs")
    app.press("compiling")
    expect(app.root).to_contain_text("has not been timed")
    app.press("Time the compilation")
    expect(app.root.get_by_role("row").filter(has_text="code generation").first).to_contain_text("measured")
    app.tab("Diff")
    app.press("time")
    expect(app.root.locator(".share").filter(has_text="µs").first).to_be_visible()
    page.wait_for_timeout(2000)
