# Two texts through one encoder.
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: pairs.tsv
  valid: 0.1
  test: 0.1
  fields:
    premise:  {type: tokens}
    claim:    {type: tokens, vocabulary: premise}   # one vocabulary, so that they can share an embedding
    relation: {type: label}
model:
  embed:    {type: embedding, input: premise, size: 4}
  encoder:  {type: basic_gru, hidden_size: 6}
  embed2:   {like: embed, input: claim}   # the same layer again, with its parameters
  encoder2: {like: encoder}
  product:  {type: elementwise_mul, input: [encoder.last, encoder2.last]}
  compare:  {type: fc, input: [encoder.last, encoder2.last, product], size: 6, act: relu}
  out:      {type: classifier, target: relation}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
