"""Training a config's model.

train("config.yaml", ["train.epochs=3"], "runs/a")     # a whole run, with its folder

config = load_config("config.yaml")
splits = load_data(config)
run_job(config, splits, Path("runs/b"), on_epoch)      # the same, on data that is read once

trainer = Trainer(config, splits)                      # or only the steps
loss = trainer.step()
"""

from lodtrain.training.options import Config, load_config
from lodtrain.training.run.job import run_job, train
from lodtrain.training.splits import load_data
from lodtrain.training.trainer import Trainer

__all__ = ["Config", "Trainer", "load_config", "load_data", "run_job", "train"]
