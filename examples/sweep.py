"""Which learning rate wins? Train two by three seeds, then compare them."""

import time

from cartpole import train

import tbwriter

root = f"runs/sweep {time.strftime('%Y-%m-%d %H.%M.%S')}"
for lr in (1.0, 3.0):
    for seed in range(3):
        with tbwriter.SummaryWriter(f"{root}/lr={lr} seed={seed}") as writer:
            writer.add_hparams({"lr": lr, "seed": seed})
            train(writer, lr, seed, updates=40)

runs = tbwriter.read_runs(root, "score_avg")
print(runs.summary().round(1).to_string())
runs.plot("score_avg", by=["lr"]).figure.savefig("runs/sweep.png", dpi=150)
print("The figure is in runs/sweep.png")
