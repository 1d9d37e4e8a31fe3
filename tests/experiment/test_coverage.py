"""A trial passes only on inputs that exercise the change, and each output has its own tolerance."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloscope
from hloscope import Edit, Rewrite
from hloscope.experiment.dataflow import Dataflow
from hloscope.formats.reader import ModuleReader

pytestmark = pytest.mark.jax

X = np.random.default_rng(0).standard_normal((32, 32), np.float32)
NEVER = 1e30


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("hloscope.rewrites.catalogue._defined", {})
    monkeypatch.setattr("hloscope.experiment.timing._MAX_ROUNDS", 8)


def soft(x):
    return jnp.log(1 + jnp.exp(x))


def nan(x):
    return jnp.sqrt(-1 - x * x)


def is_huge(x):
    return (jnp.abs(x).max() > NEVER) & jnp.isfinite(x).all()


HIDDEN = {
    "all NaN": lambda x: soft(nan(x)),
    "all infinite": lambda x: soft(x) + jnp.exp(100 + x * x),
    "NaN beside a sound output": lambda x: (soft(nan(x)), 2 * x),
    "NaN that an argmax hides": lambda x: jnp.argmax(soft(nan(x)), -1),
    "NaN that is masked": lambda x: jnp.nan_to_num(soft(nan(x))) + x,
    "a branch that never runs": lambda x: jax.lax.cond(is_huge(x), soft, jnp.sin, x),
    "a result that is dropped": lambda x: jnp.where(is_huge(x), soft(x), x),
}


@pytest.mark.parametrize("kind", HIDDEN)
def test_a_wrong_rewrite_that_no_input_exercises_fails_and_says_what_to_supply(kind):
    trial = hloscope.capture(HIDDEN[kind], X).apply(Rewrite.define("bad", "log(1 + x)", lambda x: -5 * x))
    assert trial.verdict == "failed" and "could not be checked" in repr(trial), trial
    assert "Capture it with arguments on which" in repr(trial)


def test_one_exercised_rewrite_does_not_vouch_for_another():
    session = hloscope.capture(lambda x: jax.lax.cond(is_huge(x), soft, jnp.sin, x @ x @ x[0]), X)
    trial = session.apply(Rewrite("reorder-dots"), Rewrite.define("bad", "log(1 + x)", lambda x: -5 * x))
    assert trial.verdict == "failed" and "the rewrite bad" in repr(trial)


def test_a_second_rewrite_may_change_the_rare_branch_of_the_first():
    def spread(x):
        ordered = jnp.sort(x, axis=0)
        return ordered[-1] - ordered[0]

    session = hloscope.capture(spread, np.random.default_rng(0).standard_normal((1000, 200), np.float32))
    rare = [Rewrite("reduce-as-slices", at=f"spread#{number}") for number in (2, 3)]
    assert session.apply(Rewrite("sort-as-selection"), *rare).error == 0


def test_an_edit_or_a_version_of_a_branch_that_never_runs_fails():
    session = hloscope.capture(HIDDEN["a branch that never runs"], X)
    edited = session.apply(Edit(session.timeline[0].text.replace("stablehlo.log ", "stablehlo.sine ")))
    own = session.compare(lambda x: jax.lax.cond(is_huge(x), jnp.cos, jnp.sin, x))
    assert edited.verdict == own.verdict == "failed" and "the changed code" in repr(own)


def test_only_the_inputs_that_exercise_it_are_listed():
    def f(x):
        return jax.lax.cond((x > 0).all(), lambda x: x[::-1], lambda x: x, x), nan(x)

    trial = hloscope.capture(f, X).apply(Rewrite("reverse-as-gather"))
    assert trial.error == 0 and "checked on    positive values\n" in repr(trial), trial


def test_a_trial_says_when_nans_go():
    trial = hloscope.capture(jnp.log, np.abs(X)).compare(lambda x: jnp.log(jnp.abs(x)))
    assert trial.verdict != "wrong" and "On mixed signs, the change takes" in repr(trial), trial
    assert "NaNs out of output 0" in repr(trial)


def in_a_loop(x, half):
    return jax.lax.fori_loop(0, 2, lambda _, carry: (soft(carry[0]), carry[1] * 3), (x, half))


@pytest.mark.parametrize(
    ("f", "verdict"),
    [
        (lambda x, half: (soft(x), half * 3), "wrong"),
        (lambda x, half: soft(half.astype("float32")), "wrong"),
        (in_a_loop, "wrong"),
        (lambda x, half: soft(x).astype("bfloat16").astype("float32"), "passes"),
    ],
    ids=["beside bf16", "from a bf16 argument", "beside bf16 in a loop", "through bf16"],
)
def test_bf16_loosens_only_the_outputs_that_its_rounding_reaches(f, verdict):
    off = Rewrite.define("off", "log(1 + x)", lambda x: jnp.log1p(x) * 1.02, exactness="bit-exact")
    trial = hloscope.capture(f, X, X.astype(jnp.bfloat16)).apply(off)
    assert (trial.verdict if trial.verdict in ("wrong", "failed") else "passes") == verdict, trial


@pytest.mark.parametrize(
    ("platform", "bits"),
    [("cpu", [23, 23, 23, 23, 7]), ("gpu", [10, 10, 23, 23, 7]), ("tpu", [7, 16, 23, 23, 7])],
)
def test_a_product_is_as_coarse_as_the_device_makes_it(platform, bits):
    def f(x):
        products = [jnp.dot(x, x, precision=each) for each in (None, "high", "highest")]
        return *products, jnp.sin(x), jnp.dot(x, x, precision="BF16_BF16_F32")

    epsilons = Dataflow.of(ModuleReader().read_text(jax.jit(f).lower(X).as_text(), "f")).epsilons(platform)
    coarsest = [max(each for each, reach in epsilons.items() if n in reach.results) for n in range(5)]
    assert coarsest == [2.0**-each for each in bits]
