# The sLSTM of xLSTM (Beck and others, 2024), with one head: an exponential input gate, a normaliser n,
# and a running maximum m that keeps every exp at or below 1.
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
      n: {size: 32, next: norm}
      m: {size: 32, next: peak, init: -1e9}   # so the first step makes n 1, and it never falls below that
    step:
      wx:     {type: fc, input: [embed, h], size: 128}
      gates:  {type: split, into: [i, f, o, z]}
      kept:   m - softplus(-gates.f)          # m + log(sigmoid(f))
      peak:   max(kept, gates.i)
      i:      exp(gates.i - peak)
      f:      exp(kept - peak)
      o:      sigmoid(gates.o)
      cell:   f * c + i * tanh(gates.z)
      norm:   f * n + i
      hidden: o * cell / norm
  pool: {type: sequence_pool, pool_type: average}
  out:  {type: classifier, target: sentiment}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
