# A step that reads one sequence while it attends to another.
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
  embed:   {type: embedding, input: premise, size: 4}
  encoder: {type: basic_gru, hidden_size: 4}
  words:   {like: embed, input: claim}
  reader:
    type: recurrent
    input: words
    memories:
      h: {size: 4, next: cell, init: encoder.last}
    step:   # `words` is the current row. `encoder` is not stepped through, so it stays a whole sequence
      query:   {type: fc, input: [words, h], size: 4}
      context: {type: attention, input: encoder, query: query, size: 4}
      cell:    {type: gru_unit, input: [words, context], hidden_t_prev: h}
  out: {type: classifier, input: reader.last, target: relation}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
