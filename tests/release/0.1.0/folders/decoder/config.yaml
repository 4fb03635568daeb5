# The resolved config of this run. lodtrain rewrites it.
seed: 1
device: auto
threads: 1
data:
  root: /tmp/lodtrain-release/build
  download: null
  train: dates.tsv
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
    written:
      type: tokens
      column: null
      vocabulary: null
      split: chars
      lower: false
      normalize: nfc
      min_count: 1
      max_size: null
      future: false
    iso:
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
  embed:
    type: embedding
    input: written
    size: 3
    vectors: null
    param_attr: null
    dropout_prob: 0.0
    word_dropout: 0.0
  encoder:
    type: basic_lstm
    input: null
    init_hidden: null
    init_cell: null
    hidden_size: 4
    num_layers: 1
    dropout_prob: 0.0
    bidirectional: true
    param_attr: null
    bias_attr: null
    gate_activation: null
    activation: null
    forget_bias: 1.0
    join_directions: false
    recurrent_dropout: 0.0
    weight_dropout: 0.0
  out:
    type: decoder
    input: null
    target: iso
    weight: 1.0
    reduction: token
    param_attr: null
    bias_attr: null
    hidden_size: 6
    embedding_size: 2
    dropout_prob: 0.0
    label_smoothing: 0.05
    beam_size: 4
    length_penalty: 0.0
    length_ratio: null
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
