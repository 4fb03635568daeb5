# The resolved config of this run. lodtrain rewrites it.
seed: 1
device: auto
threads: 1
data:
  root: /tmp/lodtrain-release/build
  download: null
  train: morse.jsonl
  valid: 0.1
  test: 0.1
  format: null
  encoding: null
  header: true
  delimiter: null
  decimal: null
  pattern: null
  path_pattern: null
  stream: false
  group_by: null
  order_by: null
  date_format: null
  window: null
  max_length: null
  fields:
    signal:
      type: series
      column: null
      scale: train
      transform: null
      missing: null
      future: false
    text:
      type: tokens
      column: null
      vocabulary: null
      split: chars
      lower: false
      normalize: nfc
      min_count: 1
      max_size: null
      future: false
model:
  conv:
    type: sequence_conv
    input: signal
    num_filters: 3
    filter_size: 7
    filter_stride: 2
    padding_start: null
    bias_attr: null
    param_attr: null
    act: relu
  encoder:
    type: basic_gru
    input: null
    init_hidden: null
    hidden_size: 4
    num_layers: 1
    dropout_prob: 0.0
    bidirectional: true
    param_attr: null
    bias_attr: null
    gate_activation: null
    activation: null
    join_directions: false
    reset_after: false
    recurrent_dropout: 0.0
    weight_dropout: 0.0
  out:
    type: ctc
    input: null
    target: text
    weight: 1.0
    reduction: sequence
    param_attr: null
    bias_attr: null
    beam_size: 1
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
    type: constant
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
