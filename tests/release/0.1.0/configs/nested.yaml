# Characters make words, words make sentences, and sentences make a document.
# A recurrent layer or a pool works on the innermost level, and leaves the outer ones.
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: reviews.csv
  valid: 0.1
  test: 0.1
  fields:
    text:      {type: tokens, column: review, split: [lines, words, chars]}
    sentiment: {type: label}
model:
  chars:     {type: embedding, input: text, size: 2}
  spelling:  {type: basic_gru, hidden_size: 4}                         # .last has a row for each word
  words:     {type: basic_gru, input: spelling.last, hidden_size: 4}
  sentences: {type: attention, size: 2}                                # a row for each line
  document:  {type: attention, size: 2}                                # a row for each example
  out:       {type: classifier, target: sentiment}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
