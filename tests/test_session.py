import subprocess
import sys

import numpy as np
import pytest

import hloscope
from hloscope.errors import HloscopeError
from hloscope.progress import Cancelled
from hloscope.trial import outcome_of

RANDOM = np.random.default_rng(0)
A, B = RANDOM.standard_normal((2, 1024, 1024), np.float32)
V = RANDOM.standard_normal(1024, np.float32)


def chain(a, b, v):
    return a @ b @ v


def python(script, *args):
    done = subprocess.run([sys.executable, "-c", script, *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def session():
    return hloscope.capture(chain, A, B, V)


def test_importing_the_package_loads_nothing_else():
    assert (
        python("import sys, hloscope; print(*(m for m in sys.modules if 'hloscope' in m or 'jax' in m))")
        == "hloscope\n"
    )


def test_a_dump_has_no_function_to_compare_with_and_says_so(tmp_path):
    (tmp_path / "f.txt").write_text("HloModule f\nENTRY main {\n  ROOT x = f32[] parameter(0)\n}\n")
    with pytest.raises(HloscopeError, match=r"hloscope\.capture"):
        hloscope.load(tmp_path / "f.txt").compare(abs)


@pytest.mark.jax
def test_tune_makes_a_chain_many_times_faster_and_its_recipe_works_in_another_process(tmp_path):
    trial = hloscope.tune(chain, A, B, V)
    assert trial.verdict == "faster" and trial.interval[0] <= trial.speedup > 3
    np.testing.assert_allclose(trial.function(A, B, V), A @ B @ V, atol=0.02)
    trial.recipe.save(tmp_path / "chain.json")
    other = """
import sys, hloscope, numpy as np

def chain(a, b, v):
    scaled = 2 * a
    return scaled @ b @ v

a = np.ones((9, 9), np.float32)
print(hloscope.Recipe.load(sys.argv[1])(chain).lower(a, a, a[0]).as_text())
"""
    dots = [line for line in python(other, tmp_path / "chain.json").splitlines() if "dot_general" in line]
    assert len(dots) == 2 and all(line.endswith("tensor<9xf32>") for line in dots)


@pytest.mark.jax
def test_a_finding_has_the_line_a_measured_cost_and_a_fix_that_applies(session, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    line = chain.__code__.co_firstlineno + 1
    assert session.profile().lines[0].source.line == line
    finding = next(each for each in session.findings() if each.rule == "reorder-dots")
    assert (finding.source.line, finding.severity, finding.cost.basis) == (line, "warning", "measured")
    trial = session.apply(finding.fix)
    assert trial.verdict == "faster" and trial.diff and session.trials[-1] is trial


@pytest.mark.jax
def test_tune_can_aim_at_memory(session):
    outcome = outcome_of(session.tune(objective="memory"))
    assert outcome.peak_bytes < outcome.original_peak_bytes - A.nbytes / 2


def cancel(step, fraction):
    raise Cancelled


@pytest.mark.jax
@pytest.mark.parametrize("limit", [{"allow": "bit-exact"}, {"budget": 0}, {"progress": cancel}])
def test_with_no_room_tune_gives_the_unchanged_program(session, limit):
    trial = session.tune(**limit)
    assert (trial.verdict, trial.speedup, trial.recipe) == ("no difference", 1.0, hloscope.Recipe())
    np.testing.assert_allclose(trial.function(A, B, V), A @ B @ V, atol=0.02)


@pytest.mark.jax
def test_a_cancelled_trial_leaves_no_trace(session):
    before = session.trials
    with pytest.raises(Cancelled):
        session.apply(hloscope.Rewrite("reorder-dots"), progress=cancel)
    assert session.trials == before


@pytest.mark.jax
def test_a_site_is_chosen_by_its_python_line(session):
    at = f"test_session.py:{chain.__code__.co_firstlineno + 1}"
    assert session.apply(hloscope.Rewrite("reorder-dots", at)).recipe.changes[0].at == "chain#0"


@pytest.mark.jax
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (hloscope.Rewrite("reorder-dot"), "Did you mean 'reorder-dots'"),
        (hloscope.Rewrite("reorder-dots", at="chain#7"), "matches nothing"),
        ("reorder-dots", "A change is a Rewrite"),
        (None, "A change is a Rewrite"),
    ],
)
def test_a_change_that_makes_no_sense_is_an_error(session, change, message):
    with pytest.raises(HloscopeError, match=message):
        session.apply(change)


def test_the_fix_for_several_sites_on_a_line_of_a_cell_applies(monkeypatch):
    monkeypatch.setattr("hloscope.ir.cells._saved", {(cell := "<ipython-input-3-abc>"): "In[3]"})
    exec(compile("f = lambda a, b, v: (a @ b @ v, b @ a @ v)", cell, "exec"), names := {})
    a, b = np.random.default_rng(0).standard_normal((2, 128, 128), np.float32)
    session = hloscope.capture(names["f"], a, b, a[0])
    (fix,) = (each.fix for each in session.findings() if each.rule == "reorder-dots")
    assert fix.at == "In[3]:1" and len(session.apply(fix).recipe.changes) == 2
