"""Programs that reach each of the GPU's libraries. Each function gives a program and its arguments."""

import jax
import jax.numpy as jnp
import numpy as np


def normals(dtype, *shapes):
    random = np.random.default_rng(0)
    return [jnp.asarray(random.normal(0, 0.05, shape), dtype) for shape in shapes]


def transformer():
    def layer(x, qkv, out, up, down):
        with jax.named_scope("attention"):
            q, k, v = jnp.unstack((x @ qkv).reshape(*x.shape[:2], 3, 8, -1), axis=2)
            scores = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k))
            x = x + jnp.einsum("bhqk,bkhd->bqhd", scores, v).reshape(x.shape) @ out
        with jax.named_scope("mlp"):
            return x + jax.nn.gelu(jax.nn.standardize(x) @ up) @ down

    def loss(weights, x):
        for number in range(2):  # The second layer's fusions share the first's kernels.
            with jax.named_scope(f"layer{number}"):
                x = layer(x, *weights[4 * number : 4 * number + 4])
        return jnp.square(x.astype(jnp.float32)).mean()

    def transformer_step(weights, x):
        return [w - 0.1 * g for w, g in zip(weights, jax.grad(loss)(weights, x), strict=True)]

    shapes = [(1024, 3072), (1024, 1024), (1024, 4096), (4096, 1024)]
    *weights, x = normals("bfloat16", *shapes, *shapes, (16, 1024, 1024))
    return transformer_step, (weights, x)


def convnet():
    def loss(weights, x):
        *kernels, head = weights
        for kernel in kernels:
            x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
            x = jax.lax.reduce_window(jax.nn.relu(x), -np.inf, jax.lax.max, *[(1, 2, 2, 1)] * 2, "VALID")
        return -jax.nn.log_softmax(x.mean((1, 2)) @ head)[:, 0].mean()

    def convnet_step(weights, x):
        return [w - 0.1 * g for w, g in zip(weights, jax.grad(loss)(weights, x), strict=True)]

    *weights, x = normals("float32", (3, 3, 32, 64), (3, 3, 64, 128), (128, 16), (128, 64, 64, 32))
    return convnet_step, (weights, x)


def loops():
    def recurrent(x, w):
        def cell(h, _):
            for _ in range(3):  # Enough kernels for a command buffer.
                h = jnp.tanh(h @ w + x)
            return h, None

        h, _ = jax.lax.scan(cell, x, length=4)
        h = jax.lax.cond(h[0, 0] > -2, jnp.sort, jnp.negative, h)
        return jnp.fft.rfft(h).real.sum(1), jnp.linalg.cholesky(h[:256] @ h[:256].T + jnp.eye(256))

    return recurrent, normals("float32", (4096, 2048), (2048, 2048))


PROGRAMS = (transformer, convnet, loops)
