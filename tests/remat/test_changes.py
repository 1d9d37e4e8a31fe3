"""Each change gives the original's results with less memory, and its function can be transformed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from hloscope import CheckpointScan, Chunk, Donate, Recipe, Recompute, Schedule
from hloscope.errors import HloscopeError
from hloscope.lowering.primitive import NoMatchWarning

pytestmark = pytest.mark.jax

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.standard_normal((2, 67, 4), np.float32)  # No chunk divides a prime number of rows.
W = RANDOM.standard_normal((6, 4, 4), np.float32) / 2
LABELS = RANDOM.integers(0, 67, 67)
CHUNKS = Chunk(above=4000, size=2000)
QUICKLY = {"xla_backend_optimization_level": 0}


def temporaries(function, *args):
    """Without library fusions, so that XLA's plan has all of the memory."""
    compiled = function.lower(*args).compile({"xla_cpu_experimental_ynn_fusion_type": "", **QUICKLY})
    return compiled.memory_analysis().temp_size_in_bytes, compiled(*args)


def assert_close(got, wanted):
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4 * np.abs(theirs).max())


def assert_smaller(changes, f, *args, by=1.5):
    (before, wanted), (after, got) = (temporaries(each, *args) for each in (jax.jit(f), Recipe(*changes)(f)))
    assert_close(got, wanted)
    assert after * by < before


def attention(x, y):
    return (jax.nn.softmax(jnp.where(jnp.tri(len(x), dtype=bool), x @ y.T, -1e9)) @ y).var()


def both_ways(x, y):
    scores, rows = x @ y.T, jnp.arange(len(x))
    return (jax.nn.log_softmax(scores, 0)[rows, LABELS] + jnp.diag(jax.nn.log_softmax(scores, 1))).sum()


def dropout(x, y):
    return (jnp.where(jax.random.bernoulli(jax.random.key(3), 0.5, (67, 67)), jnp.tanh(x @ y.T), 0) @ y).var()


def neighbours(x, y):
    distances = jnp.exp(x @ y.T)
    return (
        lax.top_k(distances, 2),
        distances.argmin(1),
        distances.min(0),
        (distances > 3).any(0),
        distances.cumsum(1)[:, -1],
    )


def messages(x, y):
    edges = jnp.tile(LABELS, 30)
    return jax.ops.segment_sum(jnp.tanh(x[edges] @ y.T) @ y, edges[::-1], 67).var()


def in_a_loop(x, y):
    return lax.fori_loop(
        0, 3, lambda _, x: lax.cond(x.sum() > -1e9, lambda: jax.nn.softmax(x @ y.T) @ y, lambda: x), x
    )


def trajectory(x, y):
    steps = lax.scan(lambda h, row: (jnp.tanh(h + row),) * 2, x, y)[1]
    return jnp.einsum("tnd,nd->t", steps, y)


def images(x, y):
    pictures, kernel = jnp.einsum("nc,hw->nhwc", x[:16], y[:12] @ y[:12].T), W[:4].reshape(2, 2, 4, 4)
    features = lax.conv_general_dilated(
        pictures, kernel * y[0, 0], (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
    )
    return jnp.tanh(lax.reduce_window(features, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")).sum()


@pytest.mark.parametrize(
    "f",
    [
        *(
            pytest.param(jax.value_and_grad(f, (0, 1)), id=f.__name__)
            for f in (attention, both_ways, dropout, messages, images)
        ),
        neighbours,
        in_a_loop,
        trajectory,
    ],
)
def test_chunks_give_the_same_results_in_less_memory(f):
    assert_smaller([CHUNKS], f, X, Y)


def test_a_convolution_in_a_chunk_has_its_channels_last():
    def f(x, y):
        pictures = jnp.einsum("nc,hw->nchw", x[:16], y[:12] @ y[:12].T)
        return jnp.tanh(lax.conv(pictures, W[:3].reshape(3, 4, 2, 2) * y[0, 0], (1, 1), "SAME")).sum((0, 2))

    assert_smaller([CHUNKS], f, X, Y, by=1)
    assert "[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]" in Recipe(CHUNKS)(f).lower(X, Y).as_text()


def test_a_merged_axis_is_cut_twice_and_its_random_bits_stay_the_same():
    def f(key):
        bits = jax.random.bits(key, (2, 3, 50, 64)) ^ lax.broadcasted_iota(np.uint32, (2, 3, 50, 64), 2)
        return (jnp.sort(bits.reshape(300, 64)) + lax.broadcasted_iota(np.uint32, (300, 64), 0))[:, 7]

    key = jax.random.key(0)
    changed = Recipe(Chunk(above=4000, size=2000))(f)
    np.testing.assert_array_equal(changed(key), jax.jit(f)(key))
    assert str(jax.make_jaxpr(changed)(key)).count("scan[") > 1


def recurrence(w, xs):
    def step(h, x):
        h = jnp.tanh(jnp.sin(h @ w[0]) * jnp.cos(h @ w[1]) + x)
        return h, h.sum()

    last, sums = lax.scan(step, jnp.ones((16, 4)), xs)
    return last.var() + sums.var()


@pytest.mark.parametrize("levels", [[None], [1], [1, 5]])
def test_a_scan_is_checkpointed_in_levels(levels):
    assert_smaller(map(CheckpointScan, levels), jax.grad(recurrence, (0, 1)), W, X)


def layers(w, x, wrap=lambda layer: layer):
    for each in [*w, *w]:
        x = wrap(lambda x, w: x + jax.nn.softmax(x @ w @ x.T) @ x / 4)(x, each)
    return x.var()


def test_recomputing_holds_on_every_version_of_xla():
    assert_smaller([Recompute(segments=6)], jax.grad(layers), W, X, by=2)


def test_the_users_own_checkpoints_are_made_to_hold():
    f = jax.grad(lambda w, x: layers(w, x, jax.checkpoint))
    assert temporaries(Recipe(Schedule())(f), W, X)[0] * 3 < temporaries(jax.jit(jax.grad(layers)), W, X)[0]


def test_independent_work_is_run_in_turn():
    def f(w, x):
        tables = [jnp.tanh(x @ each @ x.T) for each in w]
        return sum((each @ each @ x).sum() for each in tables)

    before = temporaries(jax.jit(f), W, X)
    after = temporaries(Recipe(Schedule(above=4000))(f), W, X)
    assert_close(after[1], before[1])
    assert after[0] <= min(before[0], 3 * 67 * 67 * 4)


def test_a_fitted_function_is_transformed_like_the_original():
    @jax.custom_vjp
    def halved(x):
        return x

    halved.defvjp(lambda x: (x, None), lambda _, change: (change / 2,))
    for f in (attention, lambda x, y: attention(halved(x), y)):
        changed = Recipe(CHUNKS)(f)
        for transform in (jax.grad, lambda g: lambda x, y: jax.vmap(g, (0, None))(jnp.stack([x, y]), y)):
            assert_close(*(jax.jit(transform(each), compiler_options=QUICKLY)(X, Y) for each in (changed, f)))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_fitted_function_keeps_its_sharding(kind):
    f = jax.vmap(jax.grad(attention))
    with jax.set_mesh(mesh := jax.make_mesh((4,), ("data",), (kind,))):
        x = jax.device_put(np.stack([X, Y, -X, -Y]), NamedSharding(mesh, P("data")))
        changed = Recipe(Chunk(above=16000, size=8000, whole=[4]))(f)
        assert_close(got := changed(x, x), jax.jit(f)(x, x))
        assert got.sharding.is_equivalent_to(x.sharding, 3)
        assert_close(jax.shard_map(Recipe(CHUNKS)(f), in_specs=P("data"), out_specs=P("data"))(x, x), got)


def test_effects_happen_once_and_static_and_donated_arguments_stay():
    seen = []

    def f(x, y, scale):
        jax.debug.callback(seen.append, attention(x, y), ordered=True)
        return jax.grad(attention)(x, y) * scale

    x = jnp.array(X)
    got = Recipe(CHUNKS, Donate("x"))(jax.jit(f, static_argnames="scale"))(x, Y, scale=2)
    jax.effects_barrier()
    assert_close((got, *seen), jax.jit(lambda x, y: (jax.grad(attention)(x, y) * 2, attention(x, y)))(X, Y))
    assert x.is_deleted()


def test_a_recipe_keeps_them_and_warns_where_one_finds_nothing(tmp_path):
    recipe = Recipe(CheckpointScan(), Chunk("1MiB", 4096, [8]), Recompute(4, products=False), Schedule())
    recipe.save(tmp_path / "recipe.json")
    assert Recipe.load(tmp_path / "recipe.json") == recipe
    with pytest.warns(NoMatchWarning, match="finds nothing to change"):
        assert recipe(jnp.negative)(1.0) == -1


@pytest.mark.parametrize(
    "make", [lambda: Chunk("big"), lambda: Chunk(0), lambda: Recompute(0), lambda: CheckpointScan(1.5)]
)
def test_a_bad_setting_is_refused(make):
    with pytest.raises(HloscopeError, match="not "):
        make()
