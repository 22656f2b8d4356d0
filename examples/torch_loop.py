"""A plain torch loop, as for `torch.utils.tensorboard`, with `non_blocking` and `log` added.

On a GPU, neither `add_scalar` nor `log` then waits for the step that it logs.
"""

import torch

from tbwriter import SummaryWriter, read_tb

torch.manual_seed(0)
points = torch.rand(512, 2) * 2 - 1
inside = (points.norm(dim=1, keepdim=True) < 0.7).float()
model = torch.nn.Sequential(torch.nn.Linear(2, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
plane = torch.cartesian_prod(*[torch.linspace(-1, 1, 64)] * 2)

with SummaryWriter(comment="-circle", non_blocking=True) as writer:
    writer.add_hparams({"lr": 0.02, "hidden": 16})
    writer.add_text("task", "Tell the points **inside** a circle from the rest.")
    writer.add_graph(model, points)
    for step in range(301):
        loss = torch.nn.functional.binary_cross_entropy_with_logits(model(points), inside)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        writer.add_scalar("loss", loss, step)
        norms = {name: weights.grad.norm() for name, weights in model.named_parameters()}
        writer.log(norms, step, prefix="gradient_norm/")
        if step % 20 == 0:
            writer.add_histogram("weights", model[0].weight, step)
            writer.add_image("decision", model(plane).sigmoid().reshape(1, 64, 64), step)
    writer.add_embedding(model[:2](points), inside.flatten(), tag="hidden layer")

loss = read_tb(writer.log_dir)["loss"].value
print(f"loss: {loss[0]:.3f} at first, {loss[-1]:.3f} at last")
