"""Fits a Keras model that has a layer of its own, on the JAX backend."""

import argparse
import os

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np


class NearestCentres(keras.layers.Layer):
    def build(self, shape):
        self.centres = self.add_weight(shape=(256, shape[-1]), initializer="random_normal")

    def call(self, x):
        distances = keras.ops.sum(keras.ops.abs(x[:, None, :] - self.centres), axis=-1)
        return keras.ops.softmax(-distances)


def make_model():
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(128, activation="relu"), NearestCentres(), keras.layers.Dense(10)]
    model = keras.Sequential([keras.Input((64,)), *layers])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
    return model


def make_data(count):
    rng = np.random.default_rng(0)
    return rng.standard_normal((count, 64), dtype=np.float32), rng.integers(10, size=count, dtype=np.int32)


def step_and_arguments():
    model, batch = make_model(), make_data(128)
    model.train_on_batch(*batch)
    groups = model.trainable_variables, model.non_trainable_variables, model.optimizer.variables
    state = tuple([each.value for each in group] for group in (*groups, model.metrics_variables))
    return model.train_step, (state, batch)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch", type=int, default=128)
    options = parser.parse_args()
    x, y = make_data(50 * options.batch)
    epochs = max(options.steps // 50, 1)
    history = make_model().fit(x, y, options.batch, epochs, verbose=0, validation_data=(x[:512], y[:512]))
    print(history.history["loss"][-1])


if __name__ == "__main__":
    main()
