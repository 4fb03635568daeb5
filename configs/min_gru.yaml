# minGRU (Feng and others, 2024). Its gate does not read the memory, so both products run before the time loop.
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
    step:
      z:         {type: fc, input: embed, size: 32, act: sigmoid}
      candidate: {type: fc, input: embed, size: 32}
      hidden:    (1 - z) * h + z * candidate
  pool: {type: sequence_pool, pool_type: average}
  out:  {type: classifier, target: sentiment}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
