# A class for each text.
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: reviews.csv
  valid: 0.1
  test: 0.1
  fields:
    text:      {type: tokens, column: review, lower: true, min_count: 2}   # rarer words become <unk>
    sentiment: {type: label}                                               # the column of this name
model:
  embed:   {type: embedding, input: text, size: 4, dropout_prob: 0.1}
  encoder: {type: basic_lstm, hidden_size: 4, bidirectional: true}        # reads the layer above
  pool:    {type: sequence_pool, pool_type: average}
  out:     {type: classifier, target: sentiment}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
  patience: 3   # stop after three epochs without a better accuracy on valid
