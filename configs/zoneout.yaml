# An LSTM with zoneout (Krueger and others, 2017): in training, each unit keeps its old value with some chance p.
# That is dropout on the change. The factor 1 - p undoes dropout's scaling, and gives the mean in prediction.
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
      h: {size: 32, next: hidden}
      c: {size: 32, next: cell}
    step:
      new:      {type: lstm_unit, input: embed, hidden_t_prev: h, cell_t_prev: c, forget_bias: 1}
      c_change: new.cell - c
      c_taken:  {type: dropout, dropout_prob: 0.5}
      cell:     c + (1 - 0.5) * c_taken
      h_change: new.hidden - h
      h_taken:  {type: dropout, dropout_prob: 0.05}
      hidden:   h + (1 - 0.05) * h_taken
  pool: {type: sequence_pool, pool_type: average}
  out:  {type: classifier, target: sentiment}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
