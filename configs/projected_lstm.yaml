# An LSTM that feeds back a narrower projection of its state (Sak, Senior and Beaufays, 2014).
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: reviews.csv
  valid: 0.1
  test: 0.1
  fields:
    text:      {type: tokens, column: review}
    sentiment: {type: label}
model:
  embed: {type: embedding, input: text, size: 32}
  encoder:
    type: recurrent
    input: embed
    memories:
      r: {size: 16, next: projected}
      c: {size: 32, next: cell.cell}
    step:
      gates:     {type: fc, input: [embed, r], size: 128}
      cell:      {type: lstm_step, cell_t_prev: c, forget_bias: 1}
      projected: {type: fc, size: 16, bias_attr: false}
  pool: {type: sequence_pool, pool_type: average}
  out:  {type: classifier, target: sentiment}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
