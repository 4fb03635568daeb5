# An LSTM whose gates also see the cell state, through learned vectors (Gers and Schmidhuber, 2000).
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
      wx:     {type: fc, input: [embed, h], size: 128}
      gates:  {type: split, into: [i, f, o, z]}
      peep_i: {type: parameter, size: 32}
      peep_f: {type: parameter, size: 32}
      peep_o: {type: parameter, size: 32}
      i:      sigmoid(gates.i + peep_i * c)
      f:      sigmoid(gates.f + peep_f * c + 1)
      cell:   f * c + i * tanh(gates.z)
      o:      sigmoid(gates.o + peep_o * cell)
      hidden: o * tanh(cell)
  pool: {type: sequence_pool, pool_type: average}
  out:  {type: classifier, target: sentiment}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
