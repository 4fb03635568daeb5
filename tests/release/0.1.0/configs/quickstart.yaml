# A character model of Python's own help text. `python configs/make_data.py` writes the data.
seed: 1
data:
  root: ../build
  train: python-help.txt
  valid: 0.05
  format: text
  stream: true
  fields:
    text: {type: tokens, split: chars}
model:
  embed: {type: embedding, input: text, size: 4}
  encoder: {type: basic_lstm, hidden_size: 24}
  out: {type: language_model, target: text}
train:
  epochs: 4
  batch_size: 32
  bptt: 32
  optimizer: {type: adam, lr: 1e-2}
  schedule: {type: cosine, warmup: 0.1}
  clip_norm: 1
