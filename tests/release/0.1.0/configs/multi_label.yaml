# Any number of classes for each text: the aspects that a review praises.
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: reviews.csv
  valid: 0.1
  test: 0.1
  fields:
    text:    {type: tokens, column: review}
    praised: {type: labels}   # as in food;view, or empty
model:
  embed:   {type: embedding, input: text, size: 4}
  encoder: {type: basic_gru, hidden_size: 8}
  pool:    {type: sequence_pool, pool_type: max}
  out:     {type: classifier, target: praised, threshold: 0.5}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
