# Helpdesk: a ticket's next activity, and the days until it. The last third of the tickets is test.
# Data: as prepared by Niek Tax, Ilya Verenich, Marcello La Rosa and Marlon Dumas (2017).
data:
  train: helpdesk.csv
  valid: 0.1
  test: {last: 1268}
  group_by: CaseID
  order_by: CompleteTimestamp
  fields:
    activity:  {type: tokens, column: ActivityID}
    clock:     {type: time, calendar: [day, week], age: true}
    following: {type: tags, column: ActivityID, next: true}
    wait:      {type: wait, unit: days}
  download:
    helpdesk.csv:
      url: https://raw.githubusercontent.com/verenich/ProcessSequencePrediction/9f51f9a30574a71465bb394a7ed82eee0338d10d/data/helpdesk.csv
      sha256: 1306e06414481a1debd845ea760b5ce8331d087ddc67d7f7ec300b4bea3f41b7
model:
  embed:   {type: embedding, input: activity, size: 32}
  encoder: {type: basic_lstm, input: [embed, clock], hidden_size: 128}
  drop:    {type: dropout, dropout_prob: 0.3}
  out:     {type: classifier, target: following}
  until:   {type: regressor, target: wait, loss: mae, minimum: 0, weight: 0.3}
train:
  epochs: 13
  batch_size: 32
  optimizer: {type: adam, lr: 6e-3, beta2: 0.98}
  schedule: {type: cosine}
  clip_norm: 5
  monitor: loss
