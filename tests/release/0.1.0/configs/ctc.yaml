# Transcription without an alignment: from the loudness of Morse code to its letters.
# CTC needs a frame for each letter. Where the input is too short, add a sequence_repeat.
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: morse.jsonl
  valid: 0.1
  test: 0.1
  fields:
    signal: {type: series}
    text:   {type: tokens, split: chars}
model:
  conv:    {type: sequence_conv, input: signal, num_filters: 3, filter_size: 7, filter_stride: 2, act: relu}
  encoder: {type: basic_gru, hidden_size: 4, bidirectional: true}
  out:     {type: ctc, target: text}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
