"""`hloscope.show` in a real kernel."""

import json
import re

import pytest
from playwright.sync_api import expect

from benchmarks.jupyter import App, add_cell, command, run_cells
from tests.frontends.programs import DOT_LINE, FILE, MARKUP

pytestmark = pytest.mark.browser

SUM = """import hloscope, jax.numpy as jnp, numpy as np
def f(x, y, z):
    product = y * z
    total = x + product
    return jnp.sum(total)
hloscope.show(f, *np.ones((3, 8), "f4"))"""

CHAIN = """def chain(a, b, v):
    return a @ b @ v
%precision 3
a, b = np.random.default_rng(0).normal(size=(2, 1024, 1024)).astype("f4")
view = hloscope.show(chain, a, b, a[0])
view"""


def test_two_widgets_go_from_python_to_a_fusion_and_from_a_finding_to_a_timing(lab, page):
    lab.open_lab(page, lab.write_notebook("live.ipynb", SUM, CHAIN))
    widgets = run_cells(page)
    first, second = App(widgets.nth(0)), App(widgets.nth(1))
    follow_each_line_to_the_fusion(first)
    try_the_fix(second)
    copy_the_patched_cell(second, page)
    run_the_copied_python(second, page)
    edit_with_a_mistake(second)
    cancel_tuning(second)
    expect(first.pane("Inspector").locator("h3")).to_contain_text("add")

    expect(widgets).to_have_count(2)
    command(page, "docmanager:save")
    saved = (lab.root / "live.ipynb").read_text()
    html = "".join(json.loads(saved)["cells"][1]["outputs"][-1]["data"]["text/html"])
    assert "jit_chain" in html and "In[2]:2" in html and "warning" in html
    assert len(saved) < 1_000_000


def follow_each_line_to_the_fusion(app):
    app.tab("Explore")
    for code, line, opcode in [("y * z", 3, "multiply"), ("x + product", 4, "add")]:
        app.line("Python", code).click()
        expect(app.selected_line("StableHLO")).to_contain_text(f"stablehlo.{opcode}")
        expect(app.selected_line("HLO")).to_contain_text(f" {opcode}(")
        expect(app.pane("Inspector")).to_contain_text(f"In[1]:{line}")
        expect(app.pane("Inspector")).to_contain_text(re.compile(r"Fused into\w*fusion"))
        node = app.root.locator(".node.selected")
        expect(node).to_contain_text(opcode[:3])
        inner = node.bounding_box()
        fusions = [each.bounding_box() for each in app.root.locator(".cluster.instruction").all()]
        assert any(
            box["y"] < inner["y"] < inner["y"] + inner["height"] < box["y"] + box["height"] for box in fusions
        )

    app.line("StableHLO", "stablehlo.multiply").click()
    expect(app.selected_line("Python")).to_contain_text("y * z")
    app.root.press(",")
    expect(app.selected_line("Python")).to_contain_text("x + product")
    app.root.get_by_label("Pass", exact=True).select_option("1")
    expect(app.pane("Inspector").locator("header")).to_contain_text("HLO input")
    expect(app.selected_line("HLO")).to_contain_text(" add(")


def try_the_fix(app):
    app.press("Measure the time")
    expect(app.root.locator(".lede")).to_contain_text(
        re.compile(r"In\[2\]:2 takes \d+% of the measured time")
    )
    app.tab("Costs")
    app.root.get_by_label("Roofline").locator("circle").last.click()
    expect(app.pane("Inspector")).to_contain_text("Measured")

    app.tab("Overview")
    finding = app.root.locator(".finding", has_text="reorder-dots").first
    finding.get_by_role("button", name="Try the fix").click()
    trial = app.pane("Trial")
    expect(trial).to_contain_text(re.compile(r"speedup[\d.]+× \(.*\), measured"))
    assert trial.locator(".sample").count() >= 6
    app.press("See the diff")
    expect(app.root.locator(".totals")).to_contain_text(
        re.compile(r"flops, estimated 2.15 Gflop → 4.19 Mflop")
    )


def copy_the_patched_cell(app, page):
    app.tab("Workbench")
    app.press("Write it as a patch")
    expect(app.pane("Patch").locator(".added")).to_have_text("+    return a @ (b @ v)")
    expect(app.pane("Patch")).to_contain_text(re.compile(r"The patch of In\[2\].*speedup[\d.]+×", re.DOTALL))
    app.press("Copy the new cell")
    expect(app.pane("Patch")).to_contain_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.rstrip() == CHAIN.replace("a @ b @ v", "a @ (b @ v)")


def run_the_copied_python(app, page):
    app.tab("Workbench")
    app.press("Copy as Python")
    expect(app.pane("Trial")).to_contain_text("Copied")
    code = page.evaluate("navigator.clipboard.readText()")
    check = "[each.recipe.changes == trial.recipe.changes for each in view.session.trials]"
    expect(add_cell(page, code + check)).to_have_text("[True, True]")
    expect(app.root.get_by_label("History of trials").locator("tbody tr")).to_have_count(2)


def edit_with_a_mistake(app):
    app.press("Edit")
    app.line("Change", "stablehlo.dot_general").click()
    app.root.page.keyboard.press("Home")
    app.root.page.keyboard.type("%wrong = stablehlo.nonsense ")
    app.press("Try the edit")
    expect(app.root.locator(".cm-lintRange-error").first).to_contain_text("%wrong")
    expect(app.pane("Trial").locator("h2")).to_have_text("failed")


def cancel_tuning(app):
    app.press("Tune")
    app.press("Start tuning")
    app.press("Cancel")
    expect(app.root.get_by_role("button", name="Start tuning")).to_be_enabled()


def test_notebook_7_steps_through_a_dump_and_keeps_its_text_as_text(lab, page):
    name = lab.write_notebook("dump.ipynb", "import hloscope\nhloscope.show('dump')")
    lab.open(page, f"notebooks/{name}")
    app = App(run_cells(page))
    expect(app.root.locator(".flame")).to_contain_text(MARKUP)
    app.root.get_by_label("Lines", exact=True).get_by_text(f"{FILE}:{DOT_LINE}").click()
    expect(app.selected_line("Python")).to_contain_text(f"# </script> {MARKUP}")
    expect(app.pane("Inspector")).to_contain_text(MARKUP)
    expect(app.root.locator(".cluster-title", has_text=MARKUP[:30])).to_have_count(1)

    app.settle()
    app.root.locator(".node", has_text="while").first.dblclick()
    expect(app.root.locator(".trail button")).to_have_count(2)

    app.tab("Diff")
    app.root.get_by_label("Pass", exact=True).select_option("1")
    expect(app.root.get_by_role("button", name="compared")).to_have_count(0)
    passes = app.root.get_by_label("Pass", exact=True).locator("option").all_inner_texts()[2:-1]
    assert len(passes) > 3
    for each in passes:
        title, _, headline = each.partition(": ")
        app.root.press("]")
        expect(app.root.locator(".side-titles")).to_contain_text(f"After: {title}")
        expect(app.pane("Diff").locator(".headline")).to_have_text(headline)
        expect(app.root.locator(".row-status").first).to_be_attached()
    assert page.locator(".jp-OutputArea img").count() == 0 and page.title() != "1"


EXPORTED = """import hloscope, jax, numpy as np
a = np.ones((512, 512), "f4")
open("chain.mlir", "w").write(jax.jit(lambda a, v: a @ a @ v).lower(a, a[0]).as_text())
hloscope.show("chain.mlir")"""


def test_a_stablehlo_file_is_measured_and_changed_and_the_result_is_saved(lab, page):
    lab.open_lab(page, lab.write_notebook("exported.ipynb", EXPORTED))
    app = App(run_cells(page).first)
    app.press("Measure the time")
    expect(app.root.locator(".lede")).to_contain_text(re.compile(r"chain.mlir:3 takes \d+% of the measured"))
    app.root.locator(".finding", has_text="reorder-dots").get_by_role("button", name="Try the fix").click()
    with page.expect_download() as download:
        app.press("Save the StableHLO")
    assert "tensor<512x512xf32>) -> tensor<512x512xf32>" not in download.value.path().read_text()
    app.tab("Overview")
    expect(app.root.locator(".finding").first).to_contain_text("When the fix was tried")
