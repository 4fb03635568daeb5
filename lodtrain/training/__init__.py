"""Training a config's model.

train("config.yaml", ["train.epochs=3"], "runs/a")     # a whole run, with its folder

config = load_config("config.yaml")                    # or only the steps
trainer = Trainer(config, load_splits(config.data, config.seed))
loss = trainer.step()
"""

from lodtrain.training.options import Config, load_config
from lodtrain.training.run.job import train
from lodtrain.training.trainer import Trainer

__all__ = ["Config", "Trainer", "load_config", "train"]
