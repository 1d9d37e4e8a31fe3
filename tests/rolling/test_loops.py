"""Each program is held to itself, unrolled. The count of its trips that Python ran says how it was rolled."""

import functools
import threading
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hloscope import Recipe, Roll
from hloscope.formats.python_loops import read_loops
from hloscope.lowering.primitive import NoMatchWarning

pytestmark = pytest.mark.jax

TRIPS = 24
W = np.random.default_rng(0).standard_normal((TRIPS, 4, 4), dtype=np.float32) / 3
X = np.arange(4, dtype=np.float32) / 4
TABLE = np.linspace(0, 1, TRIPS, dtype=np.float32)
calls = []


def block(x, w):
    calls.append(1)
    return jax.nn.relu(x @ w) + jnp.sin(x) * 0.5 - jnp.tanh(x) / 3


def by_index(w, x):
    for number in range(len(w)):
        row: jax.Array = w[number]
        x = block(x, row)
    return x


def backwards(w, x):
    for number in reversed(range(len(w))):
        x = block(x, jax.tree.map(lambda each, n=number: each[-1 - n], w))
    return x


def zipped(w, x):
    for number, (first, second) in enumerate(zip(w, w[::-1], strict=True), 3):
        if x.ndim > 1:
            continue
        x = block(x, first * second) + number * 0.01
    return x


def appending(w, x):
    outputs, total, time = [], 0, 0.0
    for each in w:
        x = block(x, each)
        time += 0.25
        total += x * time
        outputs.append(x * 2)
    return jnp.stack(outputs), total, each


def with_a_history(w, x):
    states = [x]
    for each in w:
        states.append(block(states[-1], each))
    return jnp.stack(states)


def in_a_dict(w, x):
    state = {"z": x, "a": x + 1}
    for each in w:
        first, second = state.values()
        state["z"], state["a"] = block(second, each), first
    return state


def starting_from_none(w, x):
    last = None
    for each in w:
        last = block(x if last is None else last, each)
    return last


def starting_from_a_scalar(w, x):
    h = 1.0
    for each in w:
        h = block(x * jnp.sum(h), each) / 4
    return h


def separate_weights(w, x):
    layers = [{"w": each * 2, "name": "dense"} for each in w]
    for layer in layers:
        x = block(x, layer["w"]) / 2
    return x


def independent(w, x):
    return sum(block(x, each) * number for number, each in enumerate(w))


def with_keys(w, x):
    key = jax.random.key(0, impl="unsafe_rbg")
    for each in w:
        key, own = jax.random.split(key)
        x = block(x, each) + jax.random.key_data(own)[0] % 2
    return x


def by_name(w, x):
    named = {f"layer{n}": each for n, each in enumerate(w)}
    for number, name in enumerate(named):
        x = block(x, named[name]) * np.cos(number)
    return x


def by_slices(w, x):
    flat = w.reshape(-1, 4).T
    return jnp.concatenate([block(x, flat[:, 4 * n : 4 * n + 4]) * TABLE[n] for n in range(len(w))])


def by_bounds(w, x):
    flat = w.reshape(-1, 4)
    for number in range(len(w)):
        start = 4 * number
        x = block(x, flat[start : start + 4]) * TABLE[number]
    return x


def with_hidden_state(w, x):
    scales = iter(TABLE)
    for each in w:
        x = block(x, each) * next(scales)
    return x


def two_back(w, x):
    states = [x, x + 1]
    for each in w:
        states.append(block(states[-1], each) - states[-2] / 2)
    return states[-1]


def by_a_while(w, x):
    number = 0
    while number < len(w):
        x, number = block(x, w[number]), number + 1
    return x


def by_reduce(w, x):
    return functools.reduce(block, jnp.unstack(w), x)


def over_a_grid(w, x):
    return sum(block(x * j, w[i]) for i in range(12) for j in range(3) if j != 1)


def into_a_dict(w, x):
    return {
        name.upper(): block(x, each) for name, each in zip(map("w{}".format, range(TRIPS)), w, strict=True)
    }


def with_a_break(w, x):
    for number, each in enumerate([*w, *w]):
        x = block(x, each)
        if number == TRIPS - 1:
            break
    return x


def with_a_return(w, x):
    for number, each in enumerate(w):
        if number == 8:
            return x
        x = block(x, each)
    return None


def growing(w, x):
    for number in range(8):
        x = jnp.concatenate([x, block(x[:4], w[number])])
    return x


def roll_of(function):
    loops = [each for each in read_loops(Path(__file__).read_text()) if each.function == function.__name__]
    return Roll(function.__name__, loops[-1].header)


def with_gradient(function):
    def loss(w, x):
        results = function(w, x)
        return sum(jnp.mean(each**2) for each in jax.tree.leaves(results)), results

    return jax.grad(loss, (0, 1), has_aux=True)


def assert_rolls(function, change):
    """Returns how often the rolled function ran the block."""
    calls.clear()
    changed = Recipe(change)(function)
    text, count = changed.lower(W, X).as_text(), len(calls)
    assert "stablehlo.while" in text and text.count("stablehlo.sine") <= 6
    expected, results = function(jnp.asarray(W), jnp.asarray(X)), changed(W, X)
    assert jax.tree.structure(results) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(results), jax.tree.leaves(expected), strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4 * np.abs(theirs).max())
    return count


ONCE = [by_index, backwards, zipped, appending, with_a_history, in_a_dict, starting_from_none]
ONCE += [starting_from_a_scalar, separate_weights, independent, with_keys, by_name, by_slices]
ONCE += [over_a_grid, into_a_dict]


@pytest.mark.parametrize("function", ONCE)
def test_a_body_is_traced_for_all_trips_at_once(function):
    assert assert_rolls(function, roll_of(function)) < TRIPS / 2


@pytest.mark.parametrize("function", [by_bounds, with_hidden_state, two_back, by_a_while, with_a_break])
def test_trips_that_need_python_values_are_traced_each_and_then_rolled(function):
    assert assert_rolls(function, roll_of(function)) >= TRIPS


@pytest.mark.parametrize("function", [appending, by_bounds])
def test_a_loop_under_grad_is_rolled_before_it_is_differentiated(function):
    assert_rolls(with_gradient(function), roll_of(function))


@pytest.mark.parametrize("function", [by_a_while, by_reduce])
def test_like_blocks_are_rolled_forward_and_backward_without_their_source(function):
    assert_rolls(with_gradient(function), Roll())


def test_the_gradient_of_a_row_is_not_added_to_the_whole_array_on_each_trip():
    jaxpr = Recipe(roll_of(by_index))(with_gradient(by_index)).trace(W, X).jaxpr
    assert "dynamic_update_slice" not in str(jaxpr) and "scan" in str(jaxpr)


@pytest.mark.parametrize(
    ("function", "change", "reason"),
    [
        (with_a_return, roll_of(with_a_return), "has a `return`"),
        (growing, roll_of(growing), "trips are not alike"),
        (growing, Roll(), "no run of like blocks"),
        (by_index, Roll("by_index", "for other in range(3)"), "no such loop ran"),
    ],
)
def test_a_loop_that_cannot_be_rolled_stays_and_says_why(function, change, reason):
    with pytest.warns(NoMatchWarning, match=reason):
        assert Recipe(change)(function).lower(W, X).as_text().count("stablehlo.sine") >= 8


def test_the_users_function_and_its_caches_are_left_as_they_were():
    inner, code = jax.jit(by_index), by_index.__code__

    def outer(w, x):
        return inner(w, x) + 1

    assert "while" in Recipe(roll_of(by_index))(outer).lower(W, X).as_text()
    assert "while" not in jax.jit(outer).lower(W, X).as_text() and by_index.__code__ is code
    assert "while" in Recipe(roll_of(by_index))(outer).lower(W, X).as_text()


def test_another_thread_runs_the_plain_loop_meanwhile():
    counts = []

    def meanwhile():
        calls.clear()
        jax.eval_shape(lambda w, x: by_index(w, x), W, X)
        counts.append(len(calls))

    def outer(w, x):
        (thread := threading.Thread(target=meanwhile)).start()
        thread.join()
        return by_index(w, x)

    Recipe(roll_of(by_index))(outer).lower(W, X)
    assert counts == [TRIPS]


def test_a_file_that_was_edited_after_its_import_is_not_used(tmp_path):
    text = "def f(x):\n    for _ in range(9):\n        x = x + 2.0\n    return x\n"
    (path := tmp_path / "edited.py").write_text(text.replace("+", "*"))
    exec(compile(text, str(path), "exec"), namespace := {})
    with pytest.warns(NoMatchWarning, match="file has changed"):
        assert Recipe(Roll("f", "for _ in range(9)"))(namespace["f"])(1.0) == 19


def test_nested_loops_are_rolled_together_and_a_recipe_keeps_them(tmp_path):
    def nested(w, x):
        for each in w:
            for _ in range(5):
                x = block(x, each) / 2
        return x

    name = nested.__qualname__
    Recipe(Roll(name, "for each in w"), Roll(name, "for _ in range(5):")).save(tmp_path / "r.json")
    with warnings.catch_warnings(action="error"):
        changed = Recipe.load(tmp_path / "r.json")(nested)
        assert changed.lower(W, X).as_text().count("stablehlo.sine") == 1
    np.testing.assert_allclose(jax.vmap(changed, (None, 0))(W, X[None])[0], nested(W, X), atol=1e-5)
