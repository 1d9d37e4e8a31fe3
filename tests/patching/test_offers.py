"""What a trial offers: a patch that was run, or else the reason and the lines that apply the recipe."""

from pathlib import Path

import jax
import pytest

import hloscope
from benchmarks.cases.case import arguments
from hloscope import Rewrite, Roll
from tests.patching.programs import assert_agree, git_apply, loaded, trial_of

pytestmark = pytest.mark.jax

CHAIN = "def f(a, b, v):\n    return a @ b @ v\n"
REORDER = Rewrite("reorder-dots")


def test_a_patch_has_its_own_figures_changes_nothing_and_is_saved_with_the_session():
    f, args = loaded(CHAIN), arguments((500, 500), (500, 500), (500,))()
    session, code = hloscope.capture(f, *args), f.__code__
    trial = session.apply(REORDER)
    patch = trial.make_patch()
    assert patch.speedup and patch.speedup != trial.speedup and 0 < patch.error < 1e-4
    assert f.__code__ is code and Path("model.py").read_text() == CHAIN
    assert "f32[500,500] = dot_general" in str(jax.make_jaxpr(f)(*args))  # JAX has not cached the patch.
    session.save("saved.hloscope")
    git_apply(hloscope.load("saved.hloscope").trials[0].patch)
    assert Path("model.py").read_text() == CHAIN.replace("b @ v", "(b @ v)")


def test_a_librarys_line_gets_the_lines_that_apply_the_recipe():
    Path("site-packages").mkdir()
    chain = loaded(CHAIN, "site-packages/chains.py")
    f = loaded("import jax\ndef many(a, b, v):\n    return chain(a, b, v)\nf = jax.named_call(many)\n")
    f.__wrapped__.__globals__.update(chain=chain, f=f)
    patch = trial_of(f, REORDER).make_patch()
    assert patch.diff is None and "a library's line, chains.py:2, which model.py:3 calls" in patch.reason
    exec(patch.fallback, names := {"f": f})
    args = arguments((300, 300), (300, 300), (300,))()
    assert names["f"] is not f
    assert_agree(names["f"](*args), f(*args))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (CHAIN.replace("a @ b", "b @ a"), "is wrong"),
        ("\n\n" + CHAIN, "changed since"),
        ("def f(", "does not hold Python"),
    ],
)
def test_a_file_that_was_edited_since_gets_no_patch(text, reason):
    trial = trial_of(loaded(CHAIN), REORDER)
    Path("model.py").write_text(text)
    assert trial.patch is None and reason in trial.make_patch().reason


def test_the_users_own_check_is_held_against_the_patch_too():
    verdicts = []
    trial = trial_of(loaded(CHAIN), REORDER, check=lambda old, new: not verdicts)
    verdicts.append(trial.verdict)
    assert verdicts != ["wrong"] and "No patch holds" in trial.make_patch().reason


def test_a_trial_without_changes_says_so():
    assert trial_of(loaded(CHAIN)).make_patch().reason == "Nothing was changed."


def test_a_loop_that_collects_a_list_says_why_it_has_no_patch():
    f = loaded(
        "def f(x):\n    seen = []\n"
        "    for _ in range(6):\n        x = x * x\n        seen.append(x)\n    return seen\n"
    )
    patch = trial_of(f, Roll("f", "for _ in range(6)"), shapes=[(8,)]).make_patch()
    assert "does nothing but update arrays" in patch.reason and "hloscope.Roll(" in patch.fallback


def test_a_program_that_cannot_run_is_patched_against_its_recipe(monkeypatch):
    monkeypatch.setattr("hloscope.experiment.original.room_on", lambda _: 3_000_000)
    f = loaded("import jax\n\ndef f(a, b):\n    return jax.nn.softmax(a @ b.T) @ b\n")
    args = arguments((1024, 8), (1024, 8))()
    patch = hloscope.capture(f, *args).tune(3, memory="2MB").make_patch()
    assert patch.speedup is None and patch.peak_bytes < 2e6 and "against the recipe" in patch.notes[0]
    git_apply(patch.diff)
    assert_agree(loaded(Path("model.py").read_text())(*args), f(*args))
