# A sequence with a per-example feature: what did the review think of the aspect called `focus`?
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: reviews.csv
  valid: 0.1
  test: 0.1
  fields:
    text:    {type: tokens, column: review}
    focus:   {type: label}   # a `number` field would join the list below with no embedding
    verdict: {type: label}
model:
  embed:  {type: embedding, input: text, size: 4}
  aspect: {type: embedding, input: focus, size: 2}
  # `aspect` is projected once an example, and never repeated: this is fusion_seqexpand_concat_fc.
  mixed:   {type: fc, input: [embed, aspect], size: 8, act: relu}
  encoder: {type: basic_gru, hidden_size: 6}
  pool:    {type: sequence_pool, pool_type: max}
  out:     {type: classifier, target: verdict}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
