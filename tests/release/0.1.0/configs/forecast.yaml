# The next 24 hours, from the 72 before them.
# `lodtrain predict RUN build/hourly.csv --keep time` forecasts the day after the file's last row.
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: hourly.csv
  valid: {last: 0.1}   # split by time first, so that no window crosses a split
  test: {last: 0.1}
  order_by: time
  window: {length: 72, horizon: 24}
  fields:
    past: {type: series, column: [load, temperature, workday]}
    next: {type: series, column: load, future: true}
model:
  encoder: {type: basic_gru, input: past, hidden_size: 6}
  out:     {type: regressor, input: encoder.last, target: next}   # all 24 hours at once
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
  schedule: {type: cosine}
