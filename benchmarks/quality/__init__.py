"""Tasks as a newcomer has them: a training file, and examples that lodtrain never sees.

A task has a `metric`, and can `write` its file, ask a model for `answers`, and `score` those by its own
arithmetic. `peer` gives the answers of the quick method that `peer_name` names.
"""
