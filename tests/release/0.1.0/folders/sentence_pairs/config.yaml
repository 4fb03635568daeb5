# The resolved config of this run. lodtrain rewrites it.
seed: 1
device: auto
threads: 1
data:
  root: /tmp/lodtrain-release/build
  download: null
  train: pairs.tsv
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
    premise:
      type: tokens
      column: null
      vocabulary: null
      split: words
      lower: false
      normalize: nfc
      min_count: 1
      max_size: null
      future: false
    claim:
      type: tokens
      column: null
      vocabulary: premise
      split: words
      lower: false
      normalize: nfc
      min_count: 1
      max_size: null
      future: false
    relation:
      type: label
      column: null
      vocabulary: null
model:
  embed:
    type: embedding
    input: premise
    size: 4
    vectors: null
    param_attr: null
    dropout_prob: 0.0
    word_dropout: 0.0
  encoder:
    type: basic_gru
    input: null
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
  embed2:
    input: claim
    like: embed
  encoder2:
    input: null
    like: encoder
  product:
    type: elementwise_mul
    input:
    - encoder.last
    - encoder2.last
    act: null
  compare:
    type: fc
    input:
    - encoder.last
    - encoder2.last
    - product
    size: 6
    param_attr: null
    bias_attr: null
    act: relu
  out:
    type: classifier
    input: null
    target: relation
    weight: 1.0
    reduction: token
    param_attr: null
    bias_attr: null
    class_weights: null
    label_smoothing: 0.0
    threshold: 0.5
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
