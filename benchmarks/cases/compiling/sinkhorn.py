"""A hundred Sinkhorn iterations in the log domain, with no gradient."""

from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.cases.case import arguments


def sweep(cost: Any, rows: Any) -> Any:
    columns = -jax.nn.logsumexp(rows[:, None] - cost, 0)
    return -jax.nn.logsumexp(columns - cost, 1)


def f(a: Any, b: Any) -> Any:
    cost, rows = ((a[:, None] - b) ** 2).sum(-1), jnp.zeros(len(a))
    for _ in range(100):  # here
        rows = sweep(cost, rows)
    return rows


def fixed(a: Any, b: Any) -> Any:
    cost = ((a[:, None] - b) ** 2).sum(-1)
    return jax.lax.fori_loop(0, 100, lambda _, rows: sweep(cost, rows), jnp.zeros(len(a)))


make_args = arguments((64, 3), (64, 3))
