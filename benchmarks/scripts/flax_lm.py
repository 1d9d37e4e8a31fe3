"""Trains a small language model with Flax's Linen, and evaluates it now and then."""

import argparse

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState

VOCABULARY, WIDTH, LENGTH = 8192, 128, 64


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        mask = nn.make_causal_mask(x[..., 0])
        x = x + nn.SelfAttention(num_heads=4)(nn.LayerNorm()(x), mask=mask)
        hidden = nn.gelu(nn.Dense(2 * WIDTH)(nn.LayerNorm()(x)))
        return x + nn.Dense(WIDTH)(hidden)


class Model(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        table = self.param("table", nn.initializers.normal(0.02), (VOCABULARY, WIDTH))
        x = jax.nn.one_hot(tokens, VOCABULARY) @ table
        for _ in range(2):
            x = Block()(x)
        return nn.Dense(256)(x)


def loss_of(params, tokens):
    logits = Model().apply(params, tokens[:, :-1])
    return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:] % 256).mean()


def train_step(state, tokens):
    loss, grads = jax.value_and_grad(loss_of)(state.params, tokens)
    return state.apply_gradients(grads=grads), loss


def batches(size):
    rng = np.random.default_rng(0)
    while True:
        yield np.minimum(rng.zipf(1.3, (size, LENGTH + 1)), VOCABULARY - 1).astype(np.int32)


def make_state():
    params = Model().init(jax.random.key(0), jnp.zeros((1, LENGTH), jnp.int32))
    return TrainState.create(apply_fn=None, params=params, tx=optax.adam(1e-3))


def step_and_arguments():
    return jax.jit(train_step), (make_state(), next(batches(16)))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch", type=int, default=16)
    options = parser.parse_args()
    state, data = make_state(), batches(options.batch)
    step, evaluate = jax.jit(train_step, donate_argnums=0), jax.jit(loss_of)
    for number in range(options.steps):
        state, loss = step(state, next(data))
        if number % 50 == 0:
            print(number, float(loss), float(evaluate(state.params, next(data))))
    print(float(loss))


if __name__ == "__main__":
    main()
