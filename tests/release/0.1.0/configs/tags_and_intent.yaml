# Two heads on one encoder: a tag for each word, and a class for the whole request.
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: requests.jsonl
  valid: 0.1
  test: 0.1
  fields:
    text:   {type: tokens, min_count: 3}
    slots:  {type: tags}
    intent: {type: label}
model:
  embed:   {type: embedding, input: text, size: 4}
  encoder: {type: basic_lstm, hidden_size: 4, bidirectional: true}
  tagger:  {type: classifier, target: slots}
  router:  {type: classifier, input: encoder.last, target: intent, weight: 0.5}
train:
  epochs: 5
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
  monitor: loss   # of both heads. The default is the first head's main metric
