# The next 24 hours with an 80% interval, from the week before them.
# `lodtrain predict RUN build/hourly.csv --format csv` forecasts the day after the file's last row.
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: hourly.csv
  valid: {last: 500}   # rows; their windows take the past from before them
  test: {last: 500}
  order_by: time
  window: {length: 168, horizon: 24, season: 24}
  fields:
    past:     {type: series, column: [load, temperature], scale: window}
    calendar: {type: time, future: true}
    next:     {type: series, column: load, future: true}
model:
  encoder:  {type: basic_gru, input: past, hidden_size: 16}
  seasonal: {type: seasonal, input: past, seasons: [24, 168]}
  decoder:  {type: basic_gru, input: [encoder.last, seasonal, out.shortcut, calendar], hidden_size: 32}
  out:      {type: regressor, target: next, shortcut: past, quantiles: [0.1, 0.5, 0.9], calibrate: true}
train:
  epochs: 4
  optimizer: {type: adam, lr: 4e-3}
  clip_norm: 1
  schedule: {type: cosine}
  monitor: loss
