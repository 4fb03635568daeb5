# From one sequence to another of any length and order: "3 May 1984" becomes "1984-05-03".
# `lodtrain predict RUN FILE --top-k 3` gives the three best outputs.
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: dates.tsv
  valid: 0.1
  test: 0.1
  fields:
    written: {type: tokens, split: chars}
    iso:     {type: tokens, split: chars}
model:
  embed:   {type: embedding, input: written, size: 3}
  encoder: {type: basic_lstm, hidden_size: 4, bidirectional: true}
  out:     {type: decoder, target: iso, hidden_size: 6, embedding_size: 2, label_smoothing: 0.05, beam_size: 4}
train:
  epochs: 8
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
  schedule: {type: cosine}
