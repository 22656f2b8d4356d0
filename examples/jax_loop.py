"""JAX needs no adapter. All metrics of a `scan` are logged in one call, which does not wait."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

import tbwriter

inputs = jax.random.normal(jax.random.key(0), (256, 8))
targets = inputs @ jnp.arange(8.0)


class Metrics(NamedTuple):
    loss: jax.Array
    norms: dict[str, jax.Array]


def descend(weights, _):
    loss, gradient = jax.value_and_grad(lambda w: jnp.mean((inputs @ w - targets) ** 2))(weights)
    norms = {"weights": jnp.linalg.norm(weights), "gradient": jnp.linalg.norm(gradient)}
    return weights - 0.005 * gradient, Metrics(loss, norms)


with tbwriter.start_run("runs", "regression", {"lr": 0.005}, non_blocking=True) as writer:
    weights = jnp.zeros(8)
    for start in range(0, 500, 100):
        weights, metrics = jax.lax.scan(descend, weights, length=100)
        writer.log_series(metrics, range(start, start + 100))  # loss, norms/weights, ...
        writer.log({"error": jnp.abs(weights - jnp.arange(8)).max()}, start + 100, prefix="eval/")
    writer.add_histogram("weights", weights, 500)

loss = tbwriter.read_tb(writer.log_dir)["loss"].value
print(f"loss: {loss[0]:.3f} at first, {loss[-1]:.3f} at last")
