"""Train a linear CartPole policy by REINFORCE, with the monitor and the key/value logger."""

import gymnasium
import numpy as np

import tbwriter
from tbwriter import logger
from tbwriter.integrations.gymnasium import VectorMonitor

ENVS, HORIZON, DISCOUNT = 16, 250, 0.98
SCALE = np.array([1.0, 1.0, 10.0, 1.0])  # the pole's angle is small


def train(writer, lr, seed, updates, goal=np.inf, pole=1.0, report=lambda row: None):
    """Train until the mean of the last 100 scores reaches `goal`, or for so many updates."""
    carts = gymnasium.make_vec("CartPole-v1", ENVS)
    carts.unwrapped.length *= pole
    carts.unwrapped.polemass_length *= pole
    env = VectorMonitor(carts, writer.log_dir, writer=writer)
    rng, weights = np.random.default_rng(seed), np.zeros(4)
    observations, _ = env.reset(seed=seed)
    for _ in range(updates):
        gradients, endings = [], []
        for _ in range(HORIZON):
            features = observations * SCALE
            chance = 1 / (1 + np.exp(-features @ weights))
            actions = (rng.random(ENVS) < chance).astype(int)
            observations, rewards, fell, _, _ = env.step(actions)
            # The step after an episode's end only resets, and pays nothing.
            gradients.append(((actions - chance) * rewards)[:, None] * features)
            endings.append(fell)
        returns, following = np.zeros((HORIZON, ENVS)), np.zeros(ENVS)
        for moment in reversed(range(HORIZON)):
            returns[moment] = following = np.where(endings[moment], -1, DISCOUNT * following)
        advantages = (returns - returns.mean()) / (returns.std() + 1e-8)
        gradient = np.mean(np.array(gradients) * advantages[..., None], axis=(0, 1))
        weights += lr * gradient

        average = np.mean(env.get_episode_rewards()[-100:])
        report(
            {
                "steps": env.get_total_steps(),
                "score_avg": average,
                "gradient": np.linalg.norm(gradient),
            }
        )
        if average >= goal:
            break
    env.close()


def report(row):
    logger.logkvs(row)
    logger.dumpkvs()


if __name__ == "__main__":
    with tbwriter.start_run("runs", "CartPole-v1", {"lr": 3.0, "seed": 0}) as writer:
        logger.configure(writer.log_dir, ["stdout", "csv"])
        train(writer, lr=3.0, seed=0, updates=100, goal=200, report=report)
    average = tbwriter.read_tb(writer.log_dir)["score_avg"].value
    print(f"score_avg: {average[99]:.1f} at first, {average[-1]:.1f} at last")
