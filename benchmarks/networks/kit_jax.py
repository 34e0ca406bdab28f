"""The kit in JAX: the whole step is one jitted function with donated state."""

import jax
import jax.numpy as jnp
import numpy as np
from weights import EPSILON, RATE, weight

concat, permute, to_device, to_numpy = jnp.concatenate, jnp.transpose, jnp.asarray, np.asarray
values = []  # the parameters; replaced by tracers while a step is traced
settings = {}


class Cell:
    def __call__(self, *inputs):
        return self.construct(*inputs)


def configure(engine, device):
    jax.config.update("jax_platforms", "cuda" if device == "GPU" else "cpu")


def layer(function, *arrays):
    where = slice(len(values), len(values) + len(arrays))
    values.extend(map(jnp.asarray, arrays))
    return lambda x: function(x, *values[where])


def read_matrices():
    return [np.array(value) for value in values if value.ndim in (2, 4)]


def Sequential(layers):
    def run(x):
        for each in layers:
            x = each(x)
        return x

    return run


def ReLU():
    return jax.nn.relu


def Tanh():
    return jnp.tanh


def GELU():
    return jax.nn.gelu


def Flatten():
    return lambda x: x.reshape(len(x), -1)


def Dense(a, b):
    return layer(lambda x, w, bias: x @ w + bias, weight(b, a).T.copy(), weight(b))


def Conv(a, b, size, stride=1, padding=0, groups=1, bias=False):
    def run(x, w, offsets=0.0):
        y = jax.lax.conv_general_dilated(
            x.transpose(0, 2, 3, 1),
            w,
            (stride, stride),
            [(padding, padding)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=groups,
        )
        return (y + offsets).transpose(0, 3, 1, 2)

    filters = weight(b, a // groups, size, size).transpose(2, 3, 1, 0).copy()
    return layer(run, filters, *([weight(b)] if bias else []))


def MaxPool(size, stride, padding=0):
    window, strides, pads = (1, 1, size, size), (1, 1, stride, stride), [(0, 0)] * 2 + [(padding, padding)] * 2
    return lambda x: jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, strides, pads)


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) * jax.lax.rsqrt(x.var(axes, keepdims=True) + 1e-5)


def BatchNorm(width):
    def run(x, scale, shift):
        return (normalized(x, (0, 2, 3)) if settings["training"] else x * (1 + 1e-5) ** -0.5) * scale + shift

    return layer(run, np.ones((width, 1, 1), "f"), np.zeros((width, 1, 1), "f"))


def LayerNorm(width):
    return layer(lambda x, scale, shift: normalized(x, -1) * scale + shift, np.ones(width, "f"), np.zeros(width, "f"))


def Embedding(count, width):
    return layer(lambda x, table: table[x], weight(count, width))


def LSTM(a, b):
    def run(x, w_x, w_h, b_x, b_h):
        def cell(state, gates):
            i, f, g, o = jnp.split(gates + state[0] @ w_h, 4, -1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        zero = jnp.zeros((len(x), b))
        return jax.lax.scan(cell, (zero, zero), x.swapaxes(0, 1) @ w_x + b_x + b_h)[1].swapaxes(0, 1)

    return layer(run, weight(4 * b, a).T.copy(), weight(4 * b, b).T.copy(), weight(4 * b), weight(4 * b))


def cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def attention(q, k, v, causal):
    scores = q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5
    return jax.nn.softmax(jnp.where(jnp.tri(q.shape[2], dtype=bool), scores, -1e9) if causal else scores) @ v


def derivatives(u, x, t):
    def along(f, position):
        return jax.grad(lambda *inputs: f(*inputs).sum(), position)

    u_x, u_t = along(u, (0, 1))(x, t)
    return u(x, t), u_t, u_x, along(along(u, 0), 0)(x, t)


def make_step(net, optimizer, example):
    settings["training"] = optimizer is not None
    weights = list(values)

    def forward(weights, *inputs):
        values[:] = weights
        return net(*inputs)

    if optimizer is None:
        compiled = jax.jit(forward)
        return lambda *inputs: compiled(weights, *inputs)

    def update(state, *inputs):
        weights, means, squares, count = state
        loss, gradients = jax.value_and_grad(forward)(weights, *inputs)
        rate, count = RATE[optimizer], count + 1
        if optimizer == "momentum":
            means = [0.9 * m + g for m, g in zip(means, gradients, strict=True)]
            return ([w - rate * m for w, m in zip(weights, means, strict=True)], means, squares, count), loss
        means = [0.9 * m + 0.1 * g for m, g in zip(means, gradients, strict=True)]
        squares = [0.999 * s + 0.001 * g * g for s, g in zip(squares, gradients, strict=True)]
        rate = rate * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        weights = [w - rate * m / (jnp.sqrt(s) + EPSILON) for w, m, s in zip(weights, means, squares, strict=True)]
        return (weights, means, squares, count), loss

    compiled = jax.jit(update, donate_argnums=0)
    state = (weights, [w * 0 for w in weights], [w * 0 for w in weights], jnp.zeros(()))

    def step(*inputs):
        nonlocal state
        state, loss = compiled(state, *inputs)
        values[:] = state[0]
        return loss

    return step
