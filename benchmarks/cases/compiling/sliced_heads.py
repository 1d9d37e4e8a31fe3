"""The gradient of attention with 32 heads, each of which slices its own columns."""

from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.cases.case import arguments


def head(q: Any, k: Any) -> Any:
    q, k = (each * jax.lax.rsqrt((each**2).mean(-1, keepdims=True) + 1e-6) for each in (q, k))
    return jax.nn.softmax(q @ k.T / 3) @ k


def f(q: Any, k: Any) -> Any:
    def loss(q: Any, k: Any) -> Any:
        heads = []
        for n in range(32):  # here
            heads.append(head(q[:, 8 * n : 8 * n + 8], k[:, 8 * n : 8 * n + 8]))
        return jnp.sin(jnp.concatenate(heads, 1)).mean()

    return jax.grad(loss, (0, 1))(q, k)


def fixed(q: Any, k: Any) -> Any:
    def loss(q: Any, k: Any) -> Any:
        return jnp.sin(jax.vmap(head, 1, 1)(q.reshape(-1, 32, 8), k.reshape(-1, 32, 8))).mean()

    return jax.grad(loss, (0, 1))(q, k)


make_args = arguments((32, 256), (32, 256))
