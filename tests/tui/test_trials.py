"""Change and time, with a real XLA in the child."""

import contextlib
import shlex
import sys
from pathlib import Path

import pytest

import hloscope
from benchmarks.cases.case import arguments
from tests.patching.programs import loaded


@pytest.fixture
def editor(monkeypatch):
    """Sets `$EDITOR` to a program that replaces one text with another."""
    monkeypatch.setattr("hloscope_tui.app.Browser.suspend", lambda _: contextlib.nullcontext())
    code = "import sys; _, a, b, f = sys.argv; t = open(f).read(); print(t.replace(a, b), file=open(f, 'w'))"
    return lambda old, new: monkeypatch.setenv("EDITOR", shlex.join([sys.executable, "-c", code, old, new]))


@pytest.mark.jax
async def test_a_findings_fix_is_timed_diffed_and_saved(browse):
    async with browse("chain.hlo", size=(120, 30)) as user:
        await user.press("4", "r")
        ((outcome, _),) = user.app.compilation.trials
        assert outcome.timing and f"1 {outcome.verdict} " in user.screen and "reorder-dots" in user.row
        assert "changed = recipe(f)" in "".join(user.app.main.page.as_text())
        await user.press("enter")
        assert "original ›" in user.screen and "trial 1 ›" in user.screen and "dot" in user.screen
        await user.press("8", "E")
        await user.enter("saved session")
        await user.press("enter")
    assert hloscope.load("jit_chain.hloscope").trials[0].speedup == outcome.speedup
    async with browse("jit_chain.hloscope") as user:
        await user.press("8")
        assert "reorder-dots" in user.row and "measured" in user.screen


@pytest.mark.jax
async def test_the_patch_of_a_saved_session_is_shown_and_exported(browse):
    session = hloscope.capture(loaded("f = lambda a, v: a @ a @ v\n"), *arguments((400, 400), (400,))())
    patch = session.apply(hloscope.Rewrite("reorder-dots")).patch
    session.save("f.hloscope")
    async with browse("f.hloscope", size=(120, 40)) as user:
        await user.press("8")
        assert "+f = lambda a, v: a @ (a @ v)" in user.screen and "of the recipe's gain" in user.screen
        await user.press("E")
        await user.enter("patch")
        await user.press("enter")
    assert next(Path().glob("*.patch")).read_text() == patch


@pytest.mark.jax
async def test_a_compilation_is_timed_by_stage(browse):
    async with browse("chain.hlo") as user:
        await user.press("r")
        await user.enter("Time its compilation")
        assert "code generation" in user.screen and "measured" in user.screen


@pytest.mark.jax
async def test_an_edit_that_fails_is_kept_and_can_be_edited_again(browse, editor):
    async with browse("chain.hlo") as user:
        editor("add(abv, v)", "subtract(abv, nothing)")
        await user.press("e")
        assert user.row.startswith("1 failed") and user.app.main.page.draft(0)[1] == 9
        editor("nothing", "v")
        await user.press("e")
        assert user.row.startswith("2 wrong")


@pytest.mark.jax
async def test_a_misspelt_option_gets_xlas_answer(browse):
    async with browse("chain.hlo") as user:
        await user.press("r")
        await user.enter("options")
        await user.enter("xla_cpu_enable_fast_mat=true")
        assert "Did you mean 'xla_cpu_enable_fast_math'" in " ".join(user.app.main.page.as_text()).replace(
            "   ", " "
        )


async def test_a_trial_of_the_pass_on_the_screen_can_be_cancelled(browse):
    async with browse("dump") as user:
        await user.press("k", "r")
        await user.pilot.press("enter")
        await user.until(lambda: "Trying Options(xla_disable_hlo_passes='fusion')" in user.screen)
        await user.press("escape")
        assert "No trials yet" in user.screen


async def test_nothing_is_tried_without_a_change(browse, editor, monkeypatch):
    async with browse("chain.hlo") as user:
        editor("absent", "")
        await user.press("e")
        assert "unchanged" in user.footer
        monkeypatch.setenv("EDITOR", "no-such-editor")
        await user.press("e")
        assert "$EDITOR is no-such-editor" in user.footer
        await user.press("r")
        await user.enter("options")
        await user.enter("fast")
        assert "NAME=VALUE" in user.footer and not user.app.compilation.trials


async def test_a_module_that_cannot_run_here_is_refused_before_the_editor_opens(browse, editor):
    path = Path("chain.hlo")
    path.write_text(path.read_text().replace("jit_chain", "jit_chain, replica_count=4"))
    async with browse("chain.hlo", size=(120, 30)) as user:
        editor("add", "subtract")
        await user.press("e")
        assert "several replicas" in user.footer and not user.app.compilation.trials
