# Long texts go through an LSTM, and short ones through something cheaper. Only the chosen side is computed.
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
  route:
    type: branch
    when: {length: text, above: 12}   # or by a field: {field: plan, in: [pro]}
    then:
      rnn:  {type: basic_lstm, hidden_size: 4}
      pool: {type: sequence_pool, pool_type: average}
    else:                             # both sides end equally wide, and at the same LoD level
      pool: {type: sequence_pool, pool_type: average}
      proj: {type: fc, size: 4, act: tanh}
  out: {type: classifier, target: sentiment}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
