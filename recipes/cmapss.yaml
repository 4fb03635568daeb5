# C-MAPSS FD001: the cycles that a simulated jet engine has left, capped at 125.
# The test engines stop early, and their true lives are in a file apart, so recipes/run.py scores them.
# Data: Abhinav Saxena, Kai Goebel, Don Simon and Neil Eklund, NASA (2008).
data:
  train: train_FD001.txt
  valid: null
  format: csv
  header: false
  delimiter: spaces
  group_by: 0
  order_by: 1
  fields:
    sensors: {type: series, column: [6, 7, 8, 11, 12, 13, 15, 16, 17, 18, 19, 21, 24, 25]}   # those that vary
    cycle:   {type: time, age: true}
    life:    {type: wait, until: end, maximum: 125, transform: null}
  download:
    train_FD001.txt:
      url: https://raw.githubusercontent.com/JoeZYX/AutoRUL/c8a3315e2044cbf338c0da5bb29290f04e1eafe1/CMAPSSData/train_FD001.txt
      sha256: 963b5e22825b34d8b21c69e1aeb4af3e647050eb672ee8834ba4b5d91d2de0f8
    test_FD001.txt:
      url: https://raw.githubusercontent.com/JoeZYX/AutoRUL/c8a3315e2044cbf338c0da5bb29290f04e1eafe1/CMAPSSData/test_FD001.txt
      sha256: 3cda7109ce17bafb5443f2ac926cfcf88154b941b8c4cf95eb55d1ddd6f52851
    RUL_FD001.txt:
      url: https://raw.githubusercontent.com/JoeZYX/AutoRUL/c8a3315e2044cbf338c0da5bb29290f04e1eafe1/CMAPSSData/RUL_FD001.txt
      sha256: a19c8ec94931949d0485bdc35118206e9c81c4547b422efb9cf86f4ceddbceca
model:
  encoder: {type: basic_gru, input: [sensors, cycle], hidden_size: 128}
  out:     {type: regressor, target: life, loss: huber, minimum: 0}
train:
  epochs: 50
  batch_size: 8
  optimizer: {type: adamw, lr: 6e-3, beta2: 0.98, weight_decay: 1.5}
  schedule: {type: cosine}
  clip_norm: 1
