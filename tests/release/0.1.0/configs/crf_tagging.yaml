# A tag for each word, from the word and its spelling. The CRF gives only valid spans.
# `lodtrain predict RUN FILE --format conll` writes the tags beside the input's own columns.
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: requests.conll
  valid: 0.1
  test: 0.1
  fields:
    word:     {type: tokens, column: 0, min_count: 3}
    spelling: {type: tokens, column: 0, split: [words, chars]}
    slots:    {type: tags, column: 1}
model:
  embed:   {type: embedding, input: word, size: 4, word_dropout: 0.05}
  chars:   {type: embedding, input: spelling, size: 2}
  speller: {type: basic_gru, hidden_size: 2, bidirectional: true}   # .last has a row for each word
  encoder: {type: basic_lstm, input: [embed, speller.last], hidden_size: 4, bidirectional: true}
  out:     {type: crf, target: slots}
train:
  epochs: 5
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
