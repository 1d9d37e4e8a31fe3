"""The gradient of 24 independent networks, written as a comprehension."""

from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.cases.case import arguments


def member(w: Any, x: Any) -> Any:
    for layer in range(3):
        x = jax.nn.gelu((x - x.mean(-1, keepdims=True)) @ w[layer] / 6)
    return jax.nn.logsumexp(x, -1)


def f(weights: Any, x: Any) -> Any:
    def loss(weights: Any) -> Any:
        return jnp.stack([member(weights[n], x) for n in range(len(weights))]).var(0).mean()  # here

    return jax.grad(loss)(weights)


def fixed(weights: Any, x: Any) -> Any:
    return jax.grad(lambda weights: jax.vmap(member, (0, None))(weights, x).var(0).mean())(weights)


make_args = arguments((24, 3, 32, 32), (64, 32))
