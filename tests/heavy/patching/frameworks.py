"""A program that trains tiny models, each with its framework's own TensorBoard logging."""

import accelerate
import lightning
import torch
import transformers
from stable_baselines3 import A2C
from stable_baselines3.common.logger import HParam

model = A2C("MlpPolicy", "CartPole-v1", seed=0, tensorboard_log="logs/sb3").learn(100, None, 5)
model.logger.record("hparams", HParam({"gamma": 0.5}, {"rollout/ep_rew_mean": 0}))
model.logger.dump(100)
writers = [model.logger.output_formats[-1].writer]


class Module(lightning.LightningModule):
    def __init__(self, width):
        super().__init__()
        self.save_hyperparameters()
        self.layer, self.example_input_array = torch.nn.Linear(width, 1), torch.ones(1, width)

    def training_step(self, batch):
        self.log("loss", loss := self(batch).square().mean())
        self.logger.log_metrics({"pair": {"a": 1.0, "b": 2.0}}, self.global_step)
        return loss

    def forward(self, batch):
        return self.layer(batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


torch.manual_seed(0)
logger = lightning.pytorch.loggers.TensorBoardLogger("logs", "lightning", log_graph=True)
trainer = lightning.Trainer(logger=logger, max_epochs=1, log_every_n_steps=1, accelerator="cpu")
trainer.fit(Module(2), torch.utils.data.DataLoader(torch.ones(4, 2)))
writers.append(logger.experiment)

config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=8, n_positions=4)
data = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * 4
arguments = transformers.TrainingArguments(
    "out", max_steps=3, logging_steps=1, report_to="tensorboard", save_strategy="no", use_cpu=True
)
transformers.Trainer(transformers.GPT2LMHeadModel(config), arguments, train_dataset=data).train()

accelerator = accelerate.Accelerator(log_with="tensorboard", project_dir="logs", cpu=True)
accelerator.init_trackers("accelerate", {"lr": 0.5, "name": "x"})
accelerator.log({"loss": 0.5, "note": "*text*", "pair": {"a": 1.0}}, step=2)
writers.append(accelerator.get_tracker("tensorboard", unwrap=True))
accelerator.end_training()
for writer in writers:
    writer.close()
