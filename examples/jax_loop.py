"""JAX needs no adapter. A whole `scan` of losses is logged in one call."""

import jax
import jax.numpy as jnp

import tbwriter

inputs = jax.random.normal(jax.random.key(0), (256, 8))
targets = inputs @ jnp.arange(8.0)


def descend(weights, _):
    loss, gradient = jax.value_and_grad(lambda w: jnp.mean((inputs @ w - targets) ** 2))(weights)
    return weights - 0.005 * gradient, loss


with tbwriter.start_run("runs", "regression", {"lr": 0.005}) as writer:
    weights = jnp.zeros(8)
    for start in range(0, 500, 100):
        weights, losses = jax.lax.scan(descend, weights, length=100)
        writer.add_series("loss", losses, range(start, start + 100))
        writer.add_scalar("norm", jnp.linalg.norm(weights).astype(jnp.bfloat16), start + 100)
        writer.add_histogram("weights", weights, start + 100)

loss = tbwriter.read_tb(writer.log_dir)["loss"].value
print(f"loss: {loss[0]:.3f} at first, {loss[-1]:.3f} at last")
