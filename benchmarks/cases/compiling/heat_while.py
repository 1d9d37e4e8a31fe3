"""The gradient through 60 steps of a heat equation, in a Python `while` loop."""

from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.cases.case import arguments


def step(k: Any, u: Any) -> Any:
    flux = jax.nn.softplus(k) * (jnp.roll(u, 1) - u)
    return u + 0.05 * (flux - jnp.roll(flux, -1)) + 0.01 * jnp.tanh(u - u.mean())


def f(k: Any, start: Any) -> Any:
    def energy(k: Any) -> Any:
        u, time = start, 0
        while time < 60:  # here
            u, time = step(k, u), time + 1
        return (u**2).sum()

    return jax.grad(energy)(k)


def fixed(k: Any, start: Any) -> Any:
    return jax.grad(lambda k: (jax.lax.fori_loop(0, 60, lambda _, u: step(k, u), start) ** 2).sum())(k)


make_args = arguments((256,), (256,))
