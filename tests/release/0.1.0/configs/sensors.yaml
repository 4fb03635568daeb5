# A class for each recording of three channels. A strided convolution shortens it for the LSTM.
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: motions.ts
  valid: 0.1
  test: 0.1
  fields:
    readings: {type: series, column: series}   # each channel is standardised by train's statistics
    activity: {type: label, column: target}
model:
  conv: {type: sequence_conv, input: readings, num_filters: 3, filter_size: 5, filter_stride: 2, act: relu}
  encoder:
    type: basic_lstm
    hidden_size: 4
    recurrent_dropout: 0.1   # on the state, with one mask a sequence
    weight_dropout: 0.1      # on the recurrent weights, with one mask a batch
  pool: {type: sequence_pool, pool_type: average}
  out:  {type: classifier, target: activity}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
