"""An option of absurd size works, or the error names it. A chain of layers has any length and order."""

import random

import numpy as np
import pytest
from safetensors.numpy import load_file

import lodtrain as lt
from lodtrain.errors import UserError
from tests.model.building import build, examples
from tests.tasks import write_jsonl
from tests.training import tasks

LARGEST = 2**63 - 1
TANH = {"type": "tanh"}
CELL = {
    "type": "recurrent",
    "memories": {"h": {"size": 10**15, "next": "new"}},
    "step": {"new": {"type": "fc", "input": ["embed", "h"], "size": 2}},
}


@pytest.fixture
def train(tmp_path):
    write_jsonl(tmp_path / "train.jsonl", examples(8))

    def run(middle=TANH, out=None, name="run", **options):
        fields = {"text": {"type": "tokens"}, "topic": {"type": "label"}}
        model = {
            "embed": {"type": "embedding", "input": "text", "size": 2},
            "middle": middle,
            "pool": {"type": "sequence_pool", "pool_type": "sum"},
            "out": {"type": "classifier", "target": "topic"} | (out or {}),
        }
        data = {"train": str(tmp_path / "train.jsonl"), "valid": None, "fields": fields}
        lt.train({"data": data, "model": model, "train": {"epochs": 1} | options}, output=tmp_path / name)
        return load_file(tmp_path / name / "best.safetensors")

    return run


def test_more_parts_than_examples_give_the_same_update(train):
    whole, parted = train(), train(name="parted", accumulate=LARGEST)
    for name, values in whole.items():
        np.testing.assert_allclose(parted[name], values, atol=1e-6)


@pytest.mark.parametrize("start", [LARGEST, -LARGEST])
def test_a_window_far_outside_reads_zeros(train, start):
    convolution = {"type": "sequence_conv", "num_filters": 2}
    far, near = (
        train(convolution | {"padding_start": start}),
        train(convolution | {"padding_start": 99}, name="b"),
    )
    np.testing.assert_equal(far, near)


def test_more_lanes_than_tokens(tmp_path):
    (tmp_path / "train.txt").write_text("a b c\nb a\n")
    config = {
        "data": {"train": str(tmp_path / "train.txt"), "valid": str(tmp_path / "train.txt"), "stream": True},
        "model": {
            "embed": {"type": "embedding", "size": 2},
            "out": {"type": "language_model", "target": "text"},
        },
    }
    config["data"]["fields"] = {"text": {"type": "tokens"}}
    for lanes in (7, LARGEST):
        lt.train(config | {"train": {"epochs": 1, "batch_size": lanes}}, output=tmp_path / str(lanes))
    np.testing.assert_equal(
        *(load_file(tmp_path / str(lanes) / "best.safetensors") for lanes in (7, LARGEST))
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"middle": {"type": "fc", "size": 10**15}}, "model.middle.size is 1,000,000,000,000,000"),
        ({"middle": CELL}, "model.middle.memories.h.size is 1,000"),
        ({"middle": {"type": "sequence_repeat", "times": LARGEST}}, "model.middle.times: must be"),
        ({"middle": {"type": "sequence_pool", "pool_type": "max", "pad_value": 1e300}}, "pad_value 1e"),
        ({"middle": {"type": "scale", "bias": -1e300}}, "diverged.* model.middle.bias is -1e"),
        ({"out": {"weight": 1e300}}, "diverged.* model.out.weight is 1e"),
        ({"initializer": {"type": "normal", "scale": 1e300}}, "diverged.* train.initializer.scale is 1e"),
        ({"optimizer": {"type": "adam", "epsilon": 1e-300}}, "diverged.* train.optimizer.epsilon is 1e-300"),
    ],
)
def test_the_error_names_the_option(train, options, message):
    with pytest.raises(UserError, match=message):
        train(**options)


ENDS = """
x0: {type: fc, input: age, size: 2}
out: {type: classifier, input: x400, target: topic}
"""


@pytest.mark.parametrize("order", [list.reverse, random.Random(0).shuffle])
def test_a_long_chain_is_built_in_any_order(tmp_path, order):
    lines = [f"x{n + 1}: {{type: tanh, input: x{n}}}" for n in range(400)]
    order(lines)
    network, _ = build(tmp_path, "\n".join(lines) + ENDS)
    assert list(network.block.built) == [*(f"x{n}" for n in range(401)), "out"]


def test_a_long_circle_is_named(tmp_path):
    lines = [f"x{n + 1}: {{type: tanh, input: x{n or 400}}}" for n in range(400)]
    with pytest.raises(UserError, match="need one another: x1 -> x400 -> x399"):
        build(tmp_path, "\n".join(lines) + ENDS)


def test_a_chain_through_another_option_that_is_too_long_is_refused(tmp_path):
    lines = [
        f"x{n + 1}: {{type: attention, input: embed, size: 2, query: x{n}}}" for n in reversed(range(400))
    ]
    with pytest.raises(UserError, match=r"model\.x400: this layer needs too long a chain"):
        build(tmp_path, "\n".join(lines) + ENDS + "embed: {type: embedding, input: text, size: 2}")


def test_a_share_in_quotes_is_explained(tmp_path):
    path = tasks.classifier(tmp_path)
    with pytest.raises(UserError, match="write it without quotes"):
        lt.train(path, ['data.valid="0.25"'], output=tmp_path / "run")
