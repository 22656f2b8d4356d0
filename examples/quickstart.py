"""Teach an agent to walk down a slippery corridor, log it, and read the log back."""

import numpy as np

import tbwriter

LENGTH = 12
hparams = {"lr": 0.2, "discount": 0.95, "slip": 0.1, "seed": 0}
rng = np.random.default_rng(hparams["seed"])
q = np.zeros((LENGTH + 1, 2))  # the value of going left and right from each place
step = 0

with tbwriter.start_run("runs", "corridor", hparams, name_keys=["lr"]) as writer:
    scores = tbwriter.ScoreTracker(writer, debias=True)
    for episode in range(600):
        place, score, curiosity = 0, 0.0, max(1 - episode / 400, 0.02)
        while place < LENGTH:
            action = rng.integers(2) if rng.random() < curiosity else q[place].argmax()
            right = action if rng.random() > hparams["slip"] else 1 - action
            after = max(place + 2 * right - 1, 0)
            reward = 20.0 if after == LENGTH else -1.0
            error = reward + hparams["discount"] * q[after].max() - q[place, action]
            q[place, action] += hparams["lr"] * error
            place, score, step = after, score + reward, step + 1
            writer.log({"td_error": abs(error), "curiosity": curiosity}, step)
        scores.record(score, step)

run = tbwriter.read_tb(writer.log_dir)
for tag, series in run.items():
    print(f"{tag:13}{len(series):6} points, last {series.value[-1]:.2f}")
score = run["score"].value
print(f"Mean score: {score[:50].mean():.1f} at first, {score[-50:].mean():.1f} at last")
