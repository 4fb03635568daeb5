# A cell from plain layers alone: a GRU with a single gate.
#   f = sigmoid(fc([x, h]));  h = (1 - f) * h + f * tanh(fc([x, f * h]))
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
    memories:
      h: {size: 6, next: state}
    step:
      f:         {type: fc, input: [embed, h], size: 6, act: sigmoid}
      gated:     {type: elementwise_mul, input: [f, h]}
      candidate: {type: fc, input: [embed, gated], size: 6, act: tanh}
      rest:      {type: scale, input: f, scale: -1, bias: 1}
      old:       {type: elementwise_mul, input: [rest, h]}
      new:       {type: elementwise_mul, input: [f, candidate]}
      state:     {type: sums, input: [old, new]}   # the last layer is the step's output
  pool: {type: sequence_pool, pool_type: average}
  out:  {type: classifier, target: sentiment}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
