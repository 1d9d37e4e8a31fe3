"""Each spelling that an idiom offers is run as a file, and agrees with the program that it patches."""

import textwrap

import jax
import pytest

from benchmarks.cases.case import arguments
from hloscope import CheckpointScan, Chunk, Recompute, Roll
from hloscope.patching.drafts import Policy
from tests.patching.programs import IMPORTS, assert_agree, drafter_of, loaded, text_of

pytestmark = pytest.mark.jax

CHAIN, EMBEDDING, ROWS = [(200, 200), (200, 200), (200,)], [((64,), 500), (500, 32)], [(8, 2000)]
FILLED = 'b.at[a].get(mode="fill", fill_value=0'

# The change, the arguments, the body of `f(a, b, c)`, and what its plainest patch has.
PROGRAMS = [
    ("reorder-dots", CHAIN, "ab = jnp.dot(a, b)\nreturn ab.dot(c)", ":\n    return a @ (b @ c)\n"),
    ("reorder-dots", CHAIN, "a @= b\na *= 2\nreturn jnp.einsum('ij,j', a, c)", "a @ (b @ c)"),
    ("one-hot-as-indexing", EMBEDDING, "return jax.nn.one_hot(a - 1, len(b)) @ b", "b.at[a - 1].get("),
    (
        "one-hot-as-indexing",
        EMBEDDING,
        "return jnp.float32(a[:, jnp.newaxis] == lax.iota(int, 500)) @ b",
        FILLED,
    ),
    (
        "one-hot-as-indexing",
        EMBEDDING,
        "return jnp.zeros((64, 500)).at[jnp.arange(64), a].set(1) @ b",
        FILLED,
    ),
    (
        "one-hot-as-indexing",
        [((2000,), 100), (2000, 8)],
        "members = jax.nn.one_hot(a, num_classes=100)\n"
        "return jnp.einsum('ns,nd->sd', members, b) / jnp.maximum(members.sum(0), 1)[:, None]",
        "return jax.ops.segment_sum(b, a, 100) / jnp.maximum(counts, 1)[:, None]",
    ),
    (
        "skip-off-diagonal",
        CHAIN,
        "d = jnp.diag(jnp.exp(c))\nreturn d @ a @ d",
        "diagonal[:, None] * a * diagonal",
    ),
    ("skip-off-diagonal", CHAIN[:2], "return (a.T @ b).trace()", "return (a * b).sum()"),
    ("sum-before-dot", CHAIN[:2], "return jnp.mean(a @ b, axis=0)", "return a.mean(axis=0) @ b"),
    (
        "index-before-dot",
        [(4, 32, 32), (32, 500)],
        "logits = a @ b\nlogits /= 2\nreturn jax.nn.softmax(logits)[:, -1]",
        "logits = a[:, -1] @ b\n    logits /= 2\n    return jax.nn.softmax(logits)\n",
    ),
    (
        "index-before-dot",
        [(128, 32), (32, 500), ((128,), 500)],
        "return jax.vmap(lambda row, n: row[n])(a @ b, c)",
        "(a * b[:, c].T).sum(axis=-1)",
    ),
    (
        "dot-without-repeats",
        [(2, 16, 32), (2, 256, 2, 32)],
        "b, a = (jnp.repeat(x, 16 // x.shape[-2], axis=-2) for x in (b, a))\n"
        "return jnp.einsum('bhd,bthd->bht', a, b)",
        "grouped = a.reshape(",
    ),
    (
        "dot-without-repeats",
        [(32, 64), (64, 64)],
        "return jax.vmap(lambda x: lax.cond(x[0] > 0, lambda x: x @ b, jnp.tanh, operand=x))(a)",
        "jnp.where(x[0] > 0, x @ b, jnp.tanh(x))",
    ),
    ("sort-as-top-k", ROWS, "return jnp.argsort(-a)[:, :5]", "return lax.top_k(a, 5)[1]"),
    ("sort-as-top-k", ROWS, "return jnp.sort(a)[:, a.shape[1] - 5 :]", "lax.top_k(a, 5)[0][:, ::-1]"),
    (
        "sort-as-top-k",
        ROWS,
        "return lax.slice_in_dim(jnp.round(a).argsort(), 0, 4, axis=1)",
        "lax.top_k(-jnp",
    ),
    ("sort-as-selection", ROWS, "return jnp.take(jnp.sort(a), -1, axis=1)", "jnp.max(a, axis=1)"),
    (
        "sort-as-top-k",
        ROWS,
        "return jnp.percentile(a, 99, axis=1)",
        "_outer_quantile(a, 99 / 100, axis=1)",
    ),
    ("sort-as-network", [(4, 3000)], "return jnp.median(jnp.log(a + 3), axis=0)", "_short_median(jnp.log("),
    (
        "sort-as-network",
        [(3, 3000)],
        "return jnp.quantile(a, 0.3, axis=0)",
        "_short_quantile(a, 0.3, axis=0)",
    ),
    ("sort-by-counting", [(3000, 4)], "return jnp.argsort(jnp.round(a))", "_ranked_argsort(jnp.round(a))"),
    ("cumulative-as-scan", [(400, 400)], "return a.cumsum(0)", "_accumulate(jnp.add, a, axis=0, start=0)"),
    (
        "window-as-slices",
        [(96, 96)],
        "return lax.reduce_window(a, -jnp.inf, lax.max, (7, 7), (1, 1), 'SAME')",
        "_separable_window(a, -jnp.inf, lax.max, (7, 7), (1, 1), 'SAME')",
    ),
    (
        "pool-gradient-as-select",
        [(4, 33, 32, 16)],
        "tile = 1, 2, 2, 1\n"
        "return jax.grad(lambda x: lax.reduce_window(x, -jnp.inf, lax.max, tile, tile).sum())(jnp.round(a))",
        "_max_of_tiles(x, tile)",
    ),
    (
        "conv-as-shifts",
        [(96, 96), (2, 3)],
        "return jax.scipy.signal.convolve2d(a, b, mode='same')",
        "_correlate_by_shifts(a, jnp.flip(b), mode='same')",
    ),
    (
        "conv-as-shifts",
        [(2, 16, 32, 32), (16, 1, 3, 2)],
        "return lax.conv_general_dilated(a, b, (2, 1), 'SAME', feature_group_count=16)",
        "_conv_by_shifts(a, b, (2, 1), 'SAME', feature_group_count=16)",
    ),
    (
        "conv-channels-last",
        [(2, 8, 12, 12), (8, 8, 3, 2)],
        "return lax.fori_loop(0, 2, lambda _, x: lax.conv(x, b, (1, 1), 'SAME'), a)",
        "_conv_channels_last(x, b, (1, 1), 'SAME')",
    ),
    ("conv-as-fft", [(3000,), (600,)], "return jnp.correlate(a, b, 'same')", "fftconvolve(a, b[::-1]"),
    ("conv-as-fft", [(1, 1, 3000), (2, 1, 600)], "return lax.conv(a, b, (1,), 'SAME')", "_conv_by_fft(a, b,"),
    (
        "power-as-multiplies",
        [(50_000,)],
        "return a**4.0 + jnp.abs(a) ** jnp.float32(5)",
        "a**4 + jnp.abs(a) ** 5",
    ),
    (
        "integer-dot-as-float",
        CHAIN[:2],
        "return (a > 0).astype(int) @ (b > 0).astype(int)",
        "(a > 0).astype(jnp.float32) @",
    ),
    (
        "reduce-in-blocks",
        [(600, 3)],
        "gap = a[:, None, :] - a[None, :, :]\nreturn jnp.sum(gap * gap, axis=-1).max(1)",
        "(a[:, None, i] - a[None, :, i]) ** 2 for i in range(a.shape[-1])",
    ),
    (
        "reduce-as-slices",
        [(100, 75)],
        "return a.mean(1)",
        "_reduce_by_slices(jnp.add, a, axis=1) / a.shape[1]",
    ),
    ("dot-as-sums", [(500, 3, 4), (500, 4, 2)], "return a @ b", "return _small_matmul(a, b)"),
    (
        "scatter-as-interleave",
        [(30_000,), (30_000,)],
        "return jnp.zeros(60_000).at[::2].set(a).at[2 * jnp.arange(len(b)) + 1].set(b)",
        "lax.collapse(jnp.stack([a, b], axis=-1), -2)",
    ),
    (
        "read-before-update",
        [(20_000,), ((50,), 20_000)],
        "def step(ring, n):\n    old = ring[n]\n    return ring.at[n].add(1.0), old\n\n"
        "return lax.scan(step, a, b)",
        "        old = ring[n]\n        old, new = _materialized((old, 1.0))\n        return",
    ),
    ("loop-as-batch", CHAIN[:2], "return lax.map(lambda x: b @ x, a)", "jax.vmap(lambda x: b @ x)(a)"),
    (
        "reduce-in-loop",
        [(100, 2000)],
        "_, ys = lax.scan(lambda h, x: (h + x, h * x), a[0], a)\nreturn jnp.abs(ys).max(0)",
        "_reducing_scan(",
    ),
    (
        Chunk("100kB"),
        [(256, 8), (256, 8)],
        "scores = a @ b.T\nweights = jax.nn.softmax(scores)\nreturn weights @ b",
        "    def chunk(a):\n        scores = a @ b.T\n",
    ),
    (
        Chunk("100kB"),
        [(256, 8), ((256,), 256)],
        "batch = {'y': b}\nlogits = a @ a.T\n"
        "picked = logits[jnp.arange(len(batch['y'])), batch['y']]\nreturn picked.sum(), logits.argmax(1)",
        "picked, row_argmax = _in_chunks(chunk, a, batch['y'], size=",
    ),
    (
        Chunk("100kB"),
        [(16, 32), ((2001,), 16)],
        "return jax.ops.segment_sum(jnp.tanh(a[b] @ a.T @ a), b, 16)",
        "return _sum_of_chunks(",
    ),
    (
        CheckpointScan(4),
        [(16, 16, 32), (32, 32)],
        "step = lambda h, x: (jnp.tanh(h @ b / 8 + x), None)\n"
        "return jax.grad(lambda h: lax.scan(step, h, a)[0].sum())(a[0])",
        "_checkpointed_scan(",
    ),
    (
        Recompute(2),
        [(512, 32), (32, 32)],
        "def layer(x, w):\n    return jnp.tanh(jnp.sin(x @ w))\n\n"
        "return jax.grad(lambda w: layer(layer(a, w), w).sum())(b / 8)",
        "jax.checkpoint(layer)(",
    ),
    (
        Roll("f", "for n in range(1, 4)"),
        [(4, 8)],
        "x = a[0]\nfor n in range(1, 4):\n    x = jnp.sin(x + a[n])\nreturn x",
        "    def step(n, x):\n        return jnp.sin(x + a[n])\n\n    x = lax.fori_loop(1, 4, step, x)\n",
    ),
    (
        Roll("f", "for w, bias in zip(a, list(b))"),
        [(4, 8, 8), (4, 8), (8,)],
        "total = 0.0\nfor w, bias in zip(a, list(b)):\n"
        "    z = c @ w + bias\n    c = jnp.tanh(z)\n    total += z.sum()\nreturn total",
        "(c, total), _ = lax.scan(step, (c, total), (a, jnp.stack(list(b))))",
    ),
]


@pytest.mark.parametrize(
    ("change", "shapes", "body", "expected"), PROGRAMS, ids=[str(e[0]) for e in PROGRAMS]
)
def test_every_spelling_agrees_with_the_original(change, shapes, body, expected):
    text = f"{IMPORTS}def f({', '.join('abc'[: len(shapes)])}):\n{textwrap.indent(body, '    ')}\n"
    f, args = loaded(text), arguments(*shapes)()
    drafter, wanted = drafter_of(f, args, change), jax.jit(f)(*args)
    plainest, places = drafter.write(Policy())
    assert expected in text_of(plainest)
    others = (
        drafter.write(Policy({place: pick}))[0]
        for place, (taken, count) in places.items()
        for pick in range(1, min(count, 3 if isinstance(change, str) else 0))
        if taken is not None
    )
    for patched in dict.fromkeys(map(text_of, [plainest, *others])):
        assert_agree(jax.jit(loaded(patched, "patched.py"))(*args), wanted)


def test_a_product_is_followed_into_a_method():
    f = loaded(
        "class Adapter:\n"
        "    def weight(self, down, up):\n        return down @ up\n\n"
        "    def __call__(self, down, up, x):\n        return self.weight(down, up) @ x\n\n"
        "f = lambda *args: Adapter()(*args)\n"
    )
    draft, _ = drafter_of(f, arguments(*CHAIN)(), "reorder-dots").write(Policy())
    assert "        return down @ (up @ x)\n" in text_of(draft)


def test_a_slice_moves_before_a_layer_of_flax(needs_library):
    needs_library("flax.linen")
    f = loaded(
        "import flax.linen as nn\n\n"
        "class Head(nn.Module):\n"
        "    @nn.compact\n"
        "    def __call__(self, h):\n        logits = nn.Dense(500)(h)\n        return logits[:, -1]\n\n"
        "def f(h, kernel, bias):\n"
        "    return Head().apply({'params': {'Dense_0': {'kernel': kernel, 'bias': bias}}}, h)\n"
    )
    draft, _ = drafter_of(f, arguments((4, 32, 32), (32, 500), (500,))(), "index-before-dot").write(Policy())
    assert "logits = nn.Dense(500)(h[:, -1])\n        return logits\n" in text_of(draft)
