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
    hidden_size: 4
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
  words:
    input: claim
    like: embed
  reader:
    type: recurrent
    input: words
    bidirectional: false
    reverse: false
    memories:
      h:
        size: 4
        next: cell
        init: encoder.last
    step:
      query:
        type: fc
        input:
        - words
        - h
        size: 4
        param_attr: null
        bias_attr: null
        act: null
      context:
        type: attention
        input: encoder
        size: 4
        query: query
        param_attr: null
        bias_attr: null
      cell:
        type: gru_unit
        input:
        - words
        - context
        bidirectional: false
        reverse: false
        hidden_size: null
        hidden_t_prev: h
        param_attr: null
        bias_attr: null
    output: null
  out:
    type: classifier
    input: reader.last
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
