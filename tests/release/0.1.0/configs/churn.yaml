# Who will leave? From a log with a row for each event.
# `lodtrain predict RUN build/events.csv --format csv` gives a row for each user, with its id.
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: events.csv
  valid: 0.1
  test: 0.1
  group_by: user   # one example a user, never divided between splits
  order_by: time
  fields:
    event:   {type: tokens}
    numbers: {type: series, column: [amount, idle_days], transform: asinh, missing: zero}
    plan:    {type: label}   # a label or number is the same in all of a user's rows
    churned: {type: label}
model:
  events:  {type: embedding, input: event, size: 8}
  encoder: {type: basic_gru, input: [events, numbers], hidden_size: 2}
  plans:   {type: embedding, input: plan, size: 4}
  out:     {type: classifier, input: [encoder.last, plans], target: churned}
train:
  epochs: 10
  optimizer: {type: adam, lr: 1e-2}
  clip_norm: 1
  monitor: out.auc
