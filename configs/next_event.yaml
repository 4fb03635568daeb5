# What a user does next, and in how many days, from their events so far. </s> means that they do no more.
# The data is generated: run `python configs/make_data.py` first.
data:
  root: ../build
  train: events.csv
  test: 0.1
  group_by: user
  order_by: time
  fields:
    event:     {type: tokens}
    clock:     {type: time, calendar: [day, week], age: true}
    following: {type: tags, column: event, next: true}
    wait:      {type: wait, unit: days}
model:
  embed:   {type: embedding, input: event, size: 16}
  encoder: {type: basic_lstm, input: [embed, clock], hidden_size: 32}
  out:     {type: classifier, target: following}
  until:   {type: regressor, target: wait, loss: mae, minimum: 0, weight: 0.3}
train:
  epochs: 5
  optimizer: {type: adam, lr: 6e-3}
  monitor: loss
