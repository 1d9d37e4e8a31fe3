"""Trains a convolutional classifier with Flax's NNX, on batches that NumPy augments."""

import argparse

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx


class Classifier(nnx.Module):
    def __init__(self, rngs):
        self.stem = nnx.Conv(3, 32, (3, 3), rngs=rngs)
        self.norm = nnx.BatchNorm(32, rngs=rngs)
        self.body = nnx.Conv(32, 64, (5, 5), rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)
        self.head = nnx.Linear(64, 10, rngs=rngs)

    def __call__(self, images):
        x = nnx.relu(self.norm(self.stem(images)))
        x = nnx.relu(self.body(x))
        return self.head(self.dropout(x.mean((1, 2))))


@nnx.jit
def train_step(model, optimizer, images, labels):
    def loss_of(model):
        return optax.softmax_cross_entropy_with_integer_labels(model(images), labels).mean()

    loss, grads = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, grads)
    return loss


def batches(size):
    rng = np.random.default_rng(0)
    while True:
        images = rng.standard_normal((size, 64, 64, 3)).astype(np.float32)
        yield jnp.asarray(images[:, ::4, ::4]), jnp.asarray(rng.integers(10, size=size))


def make_state():
    model = Classifier(nnx.Rngs(0))
    return model, nnx.Optimizer(model, optax.sgd(0.01, 0.9), wrt=nnx.Param)


def step_and_arguments():
    return train_step, (*make_state(), *next(batches(32)))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch", type=int, default=32)
    options = parser.parse_args()
    (model, optimizer), data, losses = make_state(), batches(options.batch), []
    for _ in range(options.steps):
        losses.append(float(train_step(model, optimizer, *next(data))))
    print(np.mean(losses))


if __name__ == "__main__":
    main()
