"""`hloscope.show` while XLA is still compiling."""

import pytest
from playwright.sync_api import expect

from benchmarks.jupyter import App, add_cell, run_cells

pytestmark = pytest.mark.browser

HELD = """import threading, hloscope, jax.numpy as jnp, numpy as np
from jax.extend import xla
released = threading.Event()
def hold(module):
    released.wait(120)
xla.register_hlo_module_transformation(hold, name="hold", platforms="cpu")
def f(x, y):
    product = x * y
    return jnp.sum(product)
view = hloscope.show(f, *np.ones((2, 8), "f4"))"""


def test_the_stablehlo_can_be_explored_at_once_and_the_rest_fills_in(lab, page):
    lab.open_lab(page, lab.write_notebook("held.ipynb", HELD))
    app = App(run_cells(page).first)
    expect(app.root.get_by_role("status").first).to_contain_text("snapshots so far")
    expect(app.root.get_by_role("tab", name="Overview")).to_be_disabled()
    app.line("Python", "x * y").click()
    expect(app.selected_line("StableHLO")).to_contain_text("stablehlo.multiply")

    outputs = add_cell(page, "released.set(); print(view.session.timeline.final.stage)")
    expect(outputs).to_contain_text("final")
    expect(app.selected_line("HLO")).to_contain_text(" multiply(")
    expect(app.root.locator(".compiling")).to_have_count(0)
    app.tab("Overview")
    expect(app.root.locator(".lede")).to_contain_text("jit_f")
