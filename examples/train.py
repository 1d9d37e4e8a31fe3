"""Trains a small sequence model with linear attention. It knows nothing of hloscope."""

import argparse
import functools

import jax
import jax.numpy as jnp
import numpy as np

LENGTH, WIDTH = 2048, 32


def predict(params, x):
    queries = jax.nn.softplus(x @ params["query"])
    keys = jax.nn.softplus(x @ params["key"])
    values = jnp.tanh(x @ params["value"])
    mixed = queries @ keys.T @ values
    return x + mixed / LENGTH


@functools.partial(jax.jit, donate_argnums=0)
def train_step(params, x, y):
    loss, grads = jax.value_and_grad(lambda p: jnp.mean((predict(p, x) - y) ** 2))(params)
    return jax.tree.map(lambda p, g: p - 0.1 * g, params, grads), loss


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--batches", type=int, default=100)
    options, random = parser.parse_args(), np.random.default_rng(0)
    names = ("query", "key", "value")
    params = {name: jnp.asarray(random.standard_normal((WIDTH, WIDTH), np.float32) / 8) for name in names}
    for _ in range(options.batches):
        x = random.standard_normal((LENGTH, WIDTH), np.float32)
        params, loss = train_step(params, x, x + 0.5)
    print(f"loss {loss:.4f}")


if __name__ == "__main__":
    main()
