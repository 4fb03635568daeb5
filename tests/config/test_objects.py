from pathlib import Path

import numpy as np
import pytest
from omegaconf import OmegaConf

from lodtrain import config
from lodtrain.errors import UserError
from tests.config.schema import Config

as_either = pytest.mark.parametrize("make", [dict, OmegaConf.create])


def refusal(source):
    with pytest.raises(UserError) as caught:
        config.load(source, [], Config)
    return str(caught.value)


@as_either
def test_a_mapping_reads_as_a_file_in_the_current_folder(load, make):
    Path("base.yaml").write_text("epochs: 4\nmodel: {a: {type: gru, hidden_size: 2}, b: {type: pool}}")
    plain = {
        "extends": "base.yaml",
        "patience": "${epochs}",
        "note": "\\${x} ${model.a.hidden_size}",
        "data": {"root": "corpus", "valid": "0.5"},
        "model": {"b": None},
    }
    source = make(plain)
    options = config.load(source, ["epochs=7"], Config)
    assert config.dump(options) == config.dump(load(OmegaConf.to_yaml(plain), "epochs=7"))
    assert (options.patience, options.note, options.data.valid) == (7, "${x} 2", "0.5")
    assert "extends" in source


def test_paths_tuples_and_numpy_numbers():
    layer = {
        "type": "lstm",
        "hidden_size": np.int64(3),
        "forget_bias": np.float32(0.1),
        "peepholes": np.True_,
    }
    data = {"train": Path("a.txt"), "valid": ("b", Path("c"))}
    options = config.load({"model": {"a": layer}, "data": data}, [], Config)
    lstm = options.model["a"]
    assert (lstm.hidden_size, lstm.forget_bias, lstm.peepholes) == (3, 0.1, True)
    assert (options.data.train, options.data.valid) == ("a.txt", ["b", "c"])


def test_a_node_of_a_larger_config_keeps_its_references_and_resolvers():
    job = {
        "epochs": "${epochs}",
        "patience": "${.epochs}",
        "note": "${oc.select:absent,'\\${x}'}",
        "optimizer": "${..shared}",
    }
    whole = OmegaConf.create({"epochs": 5, "shared": {"type": "sgd", "lr": "${epochs}"}, "job": job})
    options = config.load(whole.job, [], Config)
    assert (options.epochs, options.patience, options.note, options.optimizer.lr) == (5, 5, "${x}", 5)
    assert config.load(whole.job, ["epochs=2"], Config).patience == 2
    assert config.load({"optimizer": whole.shared}, [], Config).optimizer.lr == 5


@as_either
def test_a_mistake_gives_the_dotted_key(make):
    message = refusal(make({"model": {"a": {"type": "gru", "hidden_size": 0}}}))
    assert message == "<config>: model.a.hidden_size: must be at least 1, got '0'."


def test_a_missing_value_is_a_mistake_until_an_override_fills_it():
    source = OmegaConf.create({"data": {"train": "???"}})
    assert refusal(source).startswith("<config>: data.train: Missing mandatory value")
    assert config.load(source, ["data.train=a"], Config).data.train == "a"


def test_other_objects_and_endless_mappings_are_refused():
    assert refusal({"note": object()}).startswith("<config>: note: expected text")
    endless = {}
    endless["model"] = endless
    assert "the limit of" in refusal(endless)
