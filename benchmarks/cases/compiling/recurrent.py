"""The gradient of a GRU over 24 steps, which appends each state to a list."""

from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.cases.case import arguments


def cell(w: Any, h: Any, x: Any) -> Any:
    update, reset = jax.nn.sigmoid((h @ w[:2] + x @ w[2:4]) / 8)
    return update * h + (1 - update) * jnp.tanh(((reset * h) @ w[4] + x @ w[5]) / 8)


def f(w: Any, xs: Any) -> Any:
    def loss(w: Any) -> Any:
        h, states = jnp.zeros(xs.shape[1:]), []
        for x in xs:  # here
            h = cell(w, h, x)
            states.append(h)
        return (jnp.stack(states) ** 2).mean()

    return jax.value_and_grad(loss)(w)


def fixed(w: Any, xs: Any) -> Any:
    def loss(w: Any) -> Any:
        return (jax.lax.scan(lambda h, x: (cell(w, h, x),) * 2, jnp.zeros(xs.shape[1:]), xs)[1] ** 2).mean()

    return jax.value_and_grad(loss)(w)


make_args = arguments((6, 32, 32), (24, 16, 32))
