"""A trained model: predicting, scoring, sampling and streaming.

model = load("runs/a")
model.predict([{"review": "a fine film"}], keep=["id"], top_k=3)   # a list of records
model.evaluate("test.csv")                    # {"examples", "loss", "metrics", "details"}
model.generate("Once", max_tokens=50, temperature=0.8, top_k=40, top_p=0.9, seed=1)

predictor = model.predictor(keep, top_k, layer)                    # for a file of any size, or a pipe
writer = WRITERS["csv"](predictor)                                 # or jsonl, conll
for examples, records in predictor.in_batches(predictor.inputs.read(path)):
    print(writer(examples, records), end="")
"""

from lodtrain.inference.formats import WRITERS
from lodtrain.inference.model import Model, load
from lodtrain.inference.predictor import Predictor, Unanswered

__all__ = ["WRITERS", "Model", "Predictor", "Unanswered", "load"]
