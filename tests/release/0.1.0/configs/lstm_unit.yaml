# lstm_unit as a whole layer: short for a `recurrent` layer around one step of it.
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
  embed:   {type: embedding, input: text, size: 4}
  encoder: {type: lstm_unit, hidden_size: 6, forget_bias: 1}
  out:     {type: classifier, input: encoder.last, target: sentiment}   # .last is the final hidden state
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
