# A cell of your own: an LSTM that normalises both of its projections.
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
  embed: {type: embedding, input: text, size: 4}
  encoder:
    type: recurrent
    input: embed
    bidirectional: true
    memories:                # in the step, a memory's name is its previous value
      h: {size: 4, next: cell.hidden}
      c: {size: 4, next: cell.cell}
    step:                    # `embed` is now the current row
      wx:    {type: fc, input: embed, size: 16, bias_attr: false}   # needs no memory, so runs before the loop
      nx:    {type: layer_norm}
      wh:    {type: fc, input: h, size: 16, bias_attr: false}
      nh:    {type: layer_norm}
      gates: {type: sums, input: [nx, nh]}
      cell:  {type: lstm_step, cell_t_prev: c, forget_bias: 1}
    output: cell.hidden
  pool: {type: sequence_pool, pool_type: average}
  out:  {type: classifier, target: sentiment}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
