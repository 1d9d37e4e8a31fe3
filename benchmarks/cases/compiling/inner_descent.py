"""Forty steps of descent with momentum, with the gradient inside the loop and a falling rate."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.cases.case import arguments


def step(w: Any, velocity: Any, rate: Any, x: Any) -> Any:
    def loss(w: Any) -> Any:
        return ((jnp.tanh(jax.nn.silu(x @ w[0] / 6) @ w[1] / 6) - x) ** 2).mean()

    velocity = 0.9 * velocity + jax.grad(loss)(w)
    return w - rate * velocity, velocity


def f(w: Any, x: Any) -> Any:
    velocity = jnp.zeros_like(w)
    for n in range(40):  # here
        w, velocity = step(w, velocity, 0.1 / math.sqrt(n + 1), x)
    return w


def fixed(w: Any, x: Any) -> Any:
    rates = 0.1 / jnp.sqrt(jnp.arange(1.0, 41))
    state, _ = jax.lax.scan(lambda s, rate: (step(s[0], s[1], rate, x), None), (w, jnp.zeros_like(w)), rates)
    return state[0]


make_args = arguments((2, 32, 32), (64, 32))
