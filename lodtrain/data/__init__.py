"""Files become fields, and fields become batches of LoDTensors.

splits = load_splits(options, seed)                    # .fields, .train, .valid, .test
for examples in plan_batches(splits.train, batch_size=32, shuffle=(seed, epoch)):
    batch = splits.train.take(examples)                # for a stream: Lanes(splits.train, 20, 35)

fields = restore_fields(options, store_fields(splits.fields), where)
load_split(options, fields, seed, "test")              # or load_file(options, fields, path)

inputs = Inputs(options, {"text": fields["text"]})     # for prediction: only the fields named
batch = inputs.encode(list(inputs.read(path)))         # or inputs.from_records(dicts)
with_tags(example, {column: tags})                     # a sentence in its file's column format
read_vectors(path, field.vocabulary, width)            # .rows, .found
"""

from lodtrain.data.batch import Batch
from lodtrain.data.dataset import Dataset
from lodtrain.data.example import Example
from lodtrain.data.fields import Field, FieldOptions
from lodtrain.data.inputs import Inputs
from lodtrain.data.options import DataOptions
from lodtrain.data.readers.conll import with_tags
from lodtrain.data.sampler import NEXT, Lanes, plan_batches
from lodtrain.data.schema import restore_fields, store_fields
from lodtrain.data.splits.loader import Splits, describe, load_file, load_split, load_splits
from lodtrain.data.vectors import read_vectors
from lodtrain.data.vocabulary import BOUNDARY_ID, UNKNOWN_ID, Vocabulary

__all__ = [
    "BOUNDARY_ID",
    "NEXT",
    "UNKNOWN_ID",
    "Batch",
    "DataOptions",
    "Dataset",
    "Example",
    "Field",
    "FieldOptions",
    "Inputs",
    "Lanes",
    "Splits",
    "Vocabulary",
    "describe",
    "load_file",
    "load_split",
    "load_splits",
    "plan_batches",
    "read_vectors",
    "restore_fields",
    "store_fields",
    "with_tags",
]
