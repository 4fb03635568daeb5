# Bike sharing: the next 24 hours of rentals in Washington, with an 80% interval. The last fifth is test.
# Data: Hadi Fanaee-T and João Gama (2013), "Event labeling combining ensemble detectors and background
# knowledge", from Capital Bikeshare's logs.
data:
  train: hour.csv
  valid: {last: 2000}
  test: {last: 3509}
  order_by: [dteday, hr]
  window: {length: 504, horizon: 24, season: 24, grid: true}
  fields:
    past:     {type: series, column: cnt, scale: window, missing: zero}   # an hour without a row had no rental
    days_off: {type: series, column: [holiday, workingday], future: true, missing: previous}
    calendar: {type: time, calendar: [day, week], future: true}
    next:     {type: series, column: cnt, future: true, missing: zero}
  download:
    hour.csv:
      url: https://raw.githubusercontent.com/hcancelik/dlnd-first-neural-network/e4a46b648ae5425e4723a1a34f3af06987d36b48/Bike-Sharing-Dataset/hour.csv
      sha256: 7bcde8bc1b096f37606286f2c14c796ff96b05a0ca512d54d7c095a4f8d959d9
model:
  patches:  {type: sequence_conv, input: past, num_filters: 32, filter_size: 18, filter_stride: 18, padding_start: 0, act: relu}
  encoder:  {type: basic_gru, hidden_size: 16}
  seasonal: {type: seasonal, input: past, seasons: [24, 168]}
  decoder:  {type: basic_gru, input: [encoder.last, seasonal, out.shortcut, calendar, days_off], hidden_size: 64}
  out:      {type: regressor, target: next, shortcut: past, quantiles: [0.1, 0.5, 0.9], calibrate: true, minimum: 0}
train:
  epochs: 4
  batch_size: 64
  optimizer: {type: adam, lr: 4e-3, beta2: 0.98}
  schedule: {type: cosine}
  clip_norm: 1
  monitor: loss
