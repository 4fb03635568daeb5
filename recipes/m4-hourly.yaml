# The 414 hourly series of the M4 competition, 48 hours ahead.
# Data: Spyros Makridakis, Evangelos Spiliotis and Vassilios Assimakopoulos (2018).
data:
  train: [Hourly-train.csv, Hourly-test.csv]   # each row of the second continues a series of the first
  valid: null
  test: {last: 48}
  wide: {first: V2}
  group_by: V1
  window: {length: 504, horizon: 48, min_length: 336, stride: 1, season: 24}
  fields:
    past: {type: series, column: value, scale: window, transform: log}
    next: {type: series, column: value, future: true}
  download:
    Hourly-train.csv:
      url: https://raw.githubusercontent.com/Mcompetitions/M4-methods/6c1067e5a57161249b17289a565178dc7a3fb3ca/Dataset/Train/Hourly-train.csv
      sha256: ea59b7783573c49077a835ab6465c7d66f1474783360f310988a9a737fbca62f
    Hourly-test.csv:
      url: https://raw.githubusercontent.com/Mcompetitions/M4-methods/6c1067e5a57161249b17289a565178dc7a3fb3ca/Dataset/Test/Hourly-test.csv
      sha256: 71a57fccb15e534d973626ada4fb87febf789e9317715b7cc6dd3b5f90db6f42
model:
  patches:  {type: sequence_conv, input: past, num_filters: 32, filter_size: 24, filter_stride: 24, padding_start: 0, act: relu}
  encoder:  {type: basic_gru, hidden_size: 32}
  seasonal: {type: seasonal, input: past, seasons: [1, 24, 48, 168, 336]}
  decoder:  {type: basic_gru, input: [encoder.last, seasonal, out.shortcut], hidden_size: 64, bidirectional: true}
  out:      {type: regressor, target: next, shortcut: past, loss: mae}
train:
  epochs: 1
  batch_size: 64
  optimizer: {type: adam, lr: 6e-3, beta2: 0.98}
  schedule: {type: cosine}
  clip_norm: 1
