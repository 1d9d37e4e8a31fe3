"""The programs that the stored recipes and sessions were written for. Add to them, and change none.

`everything` has a site for each rewrite. Most of its parts are a function of their own, which names the site.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

NWC = ("NWC", "WIO", "NWC")


def chain(a, b, v):
    return a @ b @ v


def make_args():
    a, b = np.random.default_rng(0).standard_normal((2, 512, 512), dtype=np.float32) / 22
    return a, b, a[0]


def names(x):
    """Sites are named by function, by name scope, and by their order there."""
    first = x[::-1]
    second = jnp.flip(x + 1, 1)
    with jax.named_scope("encoder"):
        third = (x + 2)[::-1]
        with jax.named_scope("layer0"):
            fourth = lax.fori_loop(0, 2, lambda _, y: y[:, ::-1] * 2, x)
    fifth = jax.grad(jax.named_scope("loss")(lambda y: jnp.sin(y[::-1]).sum()))(x)
    return first, second, third, fourth, fifth


def compute_before_broadcast(x):
    return x * jnp.sin(x[0])


def conv_as_fft(x):
    return jnp.correlate(x.ravel(), x.ravel()[:700], "valid")


def conv_as_shifts(x):
    return jax.scipy.signal.convolve2d(x, x[:3, :3], mode="same")


def conv_as_sums(x):
    def loss(kernel):
        return (lax.conv_general_dilated(x[None], kernel, (1,), "SAME", None, None, NWC, 64) ** 2).sum()

    return jax.grad(loss)(x[:3, None])


def conv_channels_last(x):
    kernel = x.ravel()[: 16 * 16 * 9].reshape(16, 16, 3, 3) / 12
    return lax.fori_loop(0, 2, lambda _, h: lax.conv(h, kernel, (1, 1), "SAME"), x.reshape(1, 16, 16, 16))


def cumulative_as_scan(x):
    return jnp.cumsum(x, 0)


def dot_without_repeats(x):
    return jnp.einsum("bk,bkn->bn", x, jnp.broadcast_to(x, (64, 64, 64)))


def dots_out_of_loop(x):
    return lax.scan(lambda h, row: (jnp.tanh(h + row @ x), None), x[0], x)[0]


def index_before_dot(x):
    return (x @ x)[-1]


def integer_dot_as_float(x):
    return (x > 0).astype(jnp.int32) @ (x < 0).astype(jnp.int32)


def irfft_as_gather(x):
    return jnp.fft.irfft(lax.complex(x, x)[:, :33])


def loop_as_batch(x):
    return lax.map(lambda row: jnp.tanh(row @ x), x)


def one_hot_as_indexing(x):
    return jax.nn.one_hot(x.argmax(0), 64) @ x


def _pool(x, window):
    return (lax.reduce_window(x, -np.inf, lax.max, window, window, "VALID") ** 2).sum()


def pool_gradient_as_scatter(x):
    with jax.named_scope("wide"):
        return jax.grad(_pool)(x.reshape(2, 2, 32, 32), (1, 1, 8, 8))


def pool_gradient_as_select(x):
    with jax.named_scope("narrow"):
        return jax.grad(_pool)(x.reshape(1, 16, 16, 16), (1, 2, 2, 1))


def power_as_multiplies(x):
    return x**6.0


def read_before_update(x):
    def step(i, state):
        table, total = state
        return table.at[i].set(x[i] * 2), total + table[i + 1]

    return lax.fori_loop(0, 32, step, (x, x[0]))


def reduce_in_blocks(x):
    points = x.reshape(-1, 2)
    return jnp.exp(-((points[:, None] - points[None]) ** 2).sum(-1)).sum(1)


def reduce_in_loop(x):
    return lax.scan(lambda h, _: (jnp.tanh(h),) * 2, x, length=8)[1].sum(0)


def reorder_dots(x):
    return x @ x @ x[0]


def reverse_as_gather(x):
    return x[:, ::-1]


def reverse_as_matmul(x):
    return x[:, ::-1]


def scatter_as_interleave(x):
    return x.at[:, ::2].set(x[:, 1::2])


def scatter_without_padding(x):
    return jax.grad(lambda y: (jnp.sort(y, 1)[:, :4] ** 2).sum())(x)


def select_into_update(x):
    def step(i, log):
        return jnp.where(x[0, i] > 0, log.at[i].set(x[i] * 2), log)

    return lax.fori_loop(0, 32, step, x)


def skip_off_diagonal(x):
    return jnp.trace(x @ x)


def skip_zeros(x):
    return jnp.pad(x[:2], ((0, 62), (0, 0))) @ x


def sort_as_network(x):
    return jnp.sort(x.reshape(-1, 8), 1)[:, 4]


def sort_as_selection(x):
    return jnp.sort(x, 1)[:, 0]


def sort_as_top_k(x):
    return jnp.sort(x.reshape(4, -1), 1)[:, -4:]


def sort_by_counting(x):
    return jnp.sort(x.reshape(-1, 8), 1)


def sum_before_dot(x):
    return (x @ x).sum(0)


def unroll_reduce(x):
    points = x[:, :3]
    return ((points[:, None] - points[None]) ** 2).sum(-1)


def window_as_slices(x):
    return lax.reduce_window(x, -np.inf, lax.max, (5, 5), (1, 1), "SAME")


def barrier(x):
    return jnp.tanh(x) + x


def dot_in_bf16(x):
    return x @ x


def dot_in_int8(x):
    return x @ x


def dot_precision(x):
    return x @ x


def program_order(x):
    return jnp.sin(x), jnp.cos(x)


def remove_barrier(x):
    return lax.optimization_barrier(x) + 1


def unroll_loop(x):
    return lax.fori_loop(0, 4, lambda _, y: jnp.sin(y), x)


PARTS = {
    name: value for name, value in list(globals().items()) if getattr(value, "__module__", "") == __name__
}
PARTS = {name: part for name, part in PARTS.items() if name not in ("chain", "make_args", "_pool")}
X = np.random.default_rng(0).standard_normal((64, 64), dtype=np.float32)


def everything(x):
    return {name: part(x) for name, part in PARTS.items()}
