"""Fits a small network with plain JAX. A step is so short that the cost of counting it may show."""

import argparse

import jax
import jax.numpy as jnp
import numpy as np


def loss_of(params, x, y):
    hidden = x @ params["in"]
    return jnp.mean((jax.nn.relu(hidden) @ params["out"] - y) ** 2)


@jax.jit
def train_step(params, x, y):
    loss, grads = jax.value_and_grad(loss_of)(params, x, y)
    return jax.tree.map(lambda p, g: p - 1e-4 * g, params, grads), loss


def batches(size):
    x = np.random.default_rng(0).standard_normal((100, size, 256), np.float32)
    while True:
        for batch in x:
            yield batch, batch[:, 0]


def make_state():
    rng = np.random.default_rng(1)
    return {"in": rng.standard_normal((256, 32), np.float32) / 16, "out": np.zeros(32, np.float32)}


def step_and_arguments():
    return train_step, (make_state(), *next(batches(64)))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch", type=int, default=64)
    options = parser.parse_args()
    params, data = make_state(), batches(options.batch)
    for _ in range(options.steps):
        params, loss = train_step(params, *next(data))
    print(float(loss))


if __name__ == "__main__":
    main()
