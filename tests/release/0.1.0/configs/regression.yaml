# A number for each text. Errors and predictions are in the column's own units.
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: reviews.csv
  valid: 0.1
  test: 0.1
  fields:
    text:  {type: tokens, column: review}
    stars: {type: number}   # standardised inside, by train's mean and deviation
model:
  embed:   {type: embedding, input: text, size: 4}
  encoder: {type: basic_gru, hidden_size: 4}
  pool:    {type: sequence_pool, pool_type: average}
  out:     {type: regressor, target: stars, loss: huber}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
