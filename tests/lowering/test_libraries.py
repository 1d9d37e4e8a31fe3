"""Functions that a library's own `jit` wraps."""

import jax
import numpy as np
import pytest

import hloscope
from hloscope import Options, Rewrite

pytestmark = pytest.mark.jax

X = np.random.default_rng(0).standard_normal((6, 4), np.float32)
CHANGES = pytest.mark.parametrize(
    "change", [Rewrite("reverse-as-gather"), Options(xla_disable_hlo_passes="fusion")], ids=repr
)


@CHANGES
def test_an_equinox_model_keeps_its_other_leaves(change, needs_library):
    needs_library("equinox")
    import equinox as eqx

    @eqx.filter_jit
    @eqx.filter_grad
    def gradient(model, x, power):
        return (jax.vmap(model)(x[::-1]) ** power).sum()

    args = eqx.nn.MLP(4, 2, 8, 1, key=jax.random.key(0)), X, 3
    changed = hloscope.capture(gradient, *args).apply(change).function
    assert eqx.tree_equal(changed(*args), gradient(*args), rtol=1e-5, atol=1e-7)


@CHANGES
def test_an_nnx_step_still_updates_its_model_and_a_trial_does_not(change, needs_library):
    needs_library("flax.nnx")
    from flax import nnx

    @nnx.jit
    def step(model, x):
        gradient = nnx.grad(lambda model: (model(x[::-1]) ** 2).mean())(model)
        nnx.update(model, jax.tree.map(lambda w, g: w - 0.1 * g, nnx.state(model), gradient))

    ours, theirs = (nnx.Linear(4, 2, rngs=nnx.Rngs(0)) for _ in range(2))
    start = np.asarray(ours.kernel[...])
    changed = hloscope.capture(step, ours, X).apply(change).function
    np.testing.assert_array_equal(ours.kernel[...], start)
    for _ in range(2):
        changed(ours, X)
        step(theirs, X)
    assert not np.allclose(ours.kernel[...], start)
    np.testing.assert_allclose(ours.kernel[...], theirs.kernel[...], 1e-5)


def test_a_check_that_never_fails_is_no_warning(needs_library):
    needs_library("equinox")
    import equinox as eqx

    session = hloscope.capture(lambda x: eqx.error_if(x, x.sum() > 100, "too large") * 2, X)
    assert [(each.rule, each.severity) for each in session.findings()] == [("host-callback", "note")]
