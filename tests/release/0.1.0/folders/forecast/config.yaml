# The resolved config of this run. lodtrain rewrites it.
seed: 1
device: auto
threads: 1
data:
  root: /tmp/lodtrain-release/build
  download: null
  train: hourly.csv
  valid:
    last: 0.1
  test:
    last: 0.1
  format: null
  encoding: null
  header: true
  delimiter: null
  decimal: null
  pattern: null
  path_pattern: null
  stream: false
  group_by: null
  order_by: time
  date_format: null
  window:
    length: 72
    horizon: 24
    stride: 1
  max_length: null
  fields:
    past:
      type: series
      column:
      - load
      - temperature
      - workday
      scale: train
      transform: null
      missing: null
      future: false
    next:
      type: series
      column: load
      scale: train
      transform: null
      missing: null
      future: true
model:
  encoder:
    type: basic_gru
    input: past
    init_hidden: null
    hidden_size: 6
    num_layers: 1
    dropout_prob: 0.0
    bidirectional: false
    param_attr: null
    bias_attr: null
    gate_activation: null
    activation: null
    join_directions: false
    reset_after: false
    recurrent_dropout: 0.0
    weight_dropout: 0.0
  out:
    type: regressor
    input: encoder.last
    target: next
    weight: 1.0
    reduction: token
    param_attr: null
    bias_attr: null
    loss: mse
train:
  epochs: 2
  max_steps: null
  batch_size: 16
  batch_tokens: null
  bptt: null
  accumulate: 1
  optimizer:
    type: adam
    lr: 0.01
    weight_decay: 0.0
    beta1: 0.9
    beta2: 0.999
    epsilon: 1.0e-08
  schedule:
    type: cosine
    warmup: 0.0
    min_factor: 0.0
  clip_norm: 1.0
  monitor: null
  patience: null
  initializer: null
  init_from: null
  freeze: null
  tf32: false
  checkpoint_every: 5m
  keep: 0
  tensorboard: false
