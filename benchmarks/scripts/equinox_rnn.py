"""Trains a recurrent network with Equinox. The last batch of each epoch is short, so it compiles twice."""

import argparse
import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

OPTIMIZER = optax.adam(1e-3)


class Forecaster(eqx.Module):
    cell: eqx.nn.GRUCell
    head: eqx.nn.Linear

    def __init__(self, key):
        self.cell = eqx.nn.GRUCell(8, 96, key=key)
        self.head = eqx.nn.Linear(96, 1, key=key)

    def __call__(self, series):
        def advance(hidden, x):
            return self.cell(x, hidden), None

        hidden, _ = jax.lax.scan(advance, jnp.zeros(96), series)
        return self.head(hidden)[0]


@eqx.filter_jit(donate="all")
def train_step(model, state, series, targets):
    loss, grads = eqx.filter_value_and_grad(lambda m: ((jax.vmap(m)(series) - targets) ** 2).mean())(model)
    updates, state = OPTIMIZER.update(grads, state)
    return eqx.apply_updates(model, updates), state, loss


def batches(size):
    rng = np.random.default_rng(0)
    series = rng.standard_normal((1000, 40, 8)).astype(np.float32)
    while True:
        order = rng.permutation(len(series))
        for start in range(0, len(series), size):
            chosen = series[order[start : start + size]]
            yield jnp.asarray(chosen), jnp.asarray(chosen[:, -1, 0])


def make_state():
    model = Forecaster(jax.random.key(0))
    return model, OPTIMIZER.init(eqx.filter(model, eqx.is_array))


def step_and_arguments():
    return train_step, (*make_state(), *next(batches(64)))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch", type=int, default=64)
    options = parser.parse_args()
    model, state = make_state()
    for batch in itertools.islice(batches(options.batch), options.steps):
        model, state, loss = train_step(model, state, *batch)
    print(float(loss))


if __name__ == "__main__":
    main()
