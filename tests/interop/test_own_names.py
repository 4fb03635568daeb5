from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.model.building import examples
from tests.tasks import write_jsonl

CONFIG = """
data:
  train: train.jsonl
  valid: null
  fields: {text: {type: tokens}, plan: {type: label}, topic: {type: label}}
model:
  plans: {type: embedding, input: plan, size: 2}
  embed: {type: embedding, input: text, size: 3}
  rnn: {type: %s, hidden_size: 3, num_layers: 2, bidirectional: true, activation: relu, dropout_prob: 0.5}
  out: {type: classifier, input: [rnn.last, plans], target: topic}
train: {epochs: 1}
"""


@pytest.mark.parametrize("cell", ["basic_gru", "basic_lstm, bias_attr: false"])
def test_tensors_of_the_parameters_own_names_import_unchanged(cell, call):
    write_jsonl(Path("train.jsonl"), examples())
    Path("job.yaml").write_text(CONFIG % cell)
    call("train", "job.yaml", "--output", "run")
    tensors = load_file("run/best.safetensors")
    save_file(tensors, "weights.safetensors")
    call("import", "weights.safetensors", "--config", "job.yaml", "--output", "m.safetensors")
    np.testing.assert_equal(load_file("m.safetensors"), tensors)
