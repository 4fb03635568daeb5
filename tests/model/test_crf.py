import dataclasses
import logging
import random

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import checkpoint
from lodtrain.model.metrics.schemes import SCHEMES
from tests.model.building import build, untrained
from tests.model.test_spans import spans_of, written
from tests.tasks import assert_independent_of_batching, trained, write_jsonl

FIELDS = {"text": {"type": "tokens"}, "tags": {"type": "tags"}}


def examples(scheme, count=260):
    """A title gives a span its kind. The names after it look the same in both kinds."""
    generator, rows = random.Random(0), []
    for n in range(count):
        words, spans = [], []
        for _ in range(n % 6):
            kind, start = generator.choice(["PER", "LOC", None]), len(words)
            if kind:
                words += [
                    {"PER": "dr", "LOC": "lake"}[kind],
                    *generator.choices("xyz", k=generator.randrange(4)),
                ]
                spans.append((kind, start, len(words)))
            else:
                words.append(generator.choice(["and", "saw"]))
        rows.append({"text": " ".join(words), "tags": written(scheme, spans, len(words))})
    return rows


def tagger(folder, scheme, head, **options):
    """With no recurrent layer, only a CRF's transitions can carry the kind along a span."""
    model = {"embed": {"type": "embedding", "size": 8}, "out": {"type": head, "target": "tags"}}
    return trained(
        folder, examples(scheme), FIELDS, model, **{"optimizer": {"type": "adam", "lr": 0.05}} | options
    )


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return tagger(tmp_path_factory.mktemp("crf"), "BIO", "crf")


def test_a_crf_learns_what_a_classifier_cannot(task, tmp_path):
    classifier = tagger(tmp_path, "BIO", "classifier")
    metrics = ["span_f1", "strict_span_f1", "accuracy", "macro_f1"]
    assert list(task.metrics()) == list(classifier.metrics()) == metrics
    assert task.metrics()["span_f1"] > 0.98
    assert task.baseline()["span_f1"] < 0.2 < classifier.metrics()["span_f1"] < 0.6
    assert set(task.scores["details"]["out"]["classes"]) == {"PER", "LOC"}
    assert task.model.predict(["saw lake x y", ""]) == [
        {"out": {"tags": ["O", "B-LOC", "I-LOC", "I-LOC"]}},
        {"out": {"tags": []}},
    ]
    assert_independent_of_batching(classifier)


def test_batching_changes_nothing(task):
    assert_independent_of_batching(task)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_even_an_untrained_model_emits_only_the_scheme_that_it_announced(scheme, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "lodtrain"):
        task = tagger(tmp_path, scheme, "crf", epochs=1, optimizer={"type": "sgd", "lr": 1e-9})
    assert caplog.text.count(f"tags: the tags mark spans in the {scheme} scheme") == 1
    assert task.metrics()["span_f1"] < 0.5
    predicted = [record["out"]["tags"] for record in task.model.predict(task.test)]
    assert sum(len(spans_of(tags)) for tags in predicted) > 20
    assert predicted == [written(scheme, spans_of(tags), len(tags)) for tags in predicted]


def test_a_span_that_begins_inside_is_right_only_in_lenient_mode(tmp_path):
    rows = [{"text": "b i o", "tags": "B I O"}] * 80 + [{"text": "i i", "tags": "B I"}]
    model = {"embed": {"type": "embedding", "size": 8}, "out": {"type": "classifier", "target": "tags"}}
    task = trained(tmp_path, rows, FIELDS, model, held_out=1)
    assert (task.metrics()["span_f1"], task.metrics()["strict_span_f1"]) == (1, 0)
    assert task.scores["details"]["out"]["spans"] == {"scheme": "BIO", "mode": "lenient"}


def test_a_run_that_began_without_a_scheme_keeps_its_monitor(tmp_path):
    """The first release knew no BILOU, so it stored no scheme and chose its best model by accuracy."""
    tagger(tmp_path, "BILOU", "crf", epochs=1, data={"valid": "test.jsonl"})
    for path in (tmp_path / "run").glob("*.safetensors"):
        stored = checkpoint.load(path, resume=True)
        statistics = {"out": {key: stored.training["statistics"]["out"][key] for key in ("rows", "counts")}}
        training = stored.training | {"statistics": statistics, "monitor": "out.accuracy"}
        checkpoint.save(path, dataclasses.replace(stored, training=training))
    result = lt.train(tmp_path / "config.yaml", ["train.epochs=2"], tmp_path / "run", resume=True)
    assert (result["epochs"], result["best"]["monitor"]) == (2, "out.accuracy")
    assert list(result["test"]["metrics"]["out"]) == ["accuracy", "macro_f1"]


def test_a_tag_that_train_lacks_is_wrong_and_adds_no_loss(task, tmp_path):
    known, odd = {"text": "dr x", "tags": ["B-PER", "I-PER"]}, {"text": "and lake", "tags": ["O", "B-SEA"]}
    alone = task.model.evaluate(write_jsonl(tmp_path / "known.jsonl", [known]))
    both = task.model.evaluate(write_jsonl(tmp_path / "both.jsonl", [known, odd]))
    assert both["metrics"]["out"]["span_f1"] == 0.5
    assert both["metrics"]["out"]["accuracy"] == 0.75
    assert 0 < both["loss"] == pytest.approx(alone["loss"] / 2)


PLAIN = """
embed: {type: embedding, input: text, size: 4}
out: {type: crf, target: tags}
"""


def test_tags_that_mark_no_spans_are_scored_by_token(tmp_path):
    network, _ = build(tmp_path, PLAIN)
    assert list(network.monitors) == ["out.accuracy", "out.macro_f1", "loss"]
    assert [(it.name, it.shape) for it in network.parameters()][1:] == [
        ("out_w", (4, 5)),
        ("out_b", (5,)),
        ("out_transition", (7, 5)),
    ]


def test_what_a_crf_cannot_do_is_refused(tmp_path):
    model = untrained(tmp_path, PLAIN)
    assert np.shape(model.predict(["ab b"])[0]["out"]["tags"]) == (2,)
    with pytest.raises(lt.UserError, match="has no top-k"):
        model.predict(["ab b"], top_k=2)
    with pytest.raises(lt.UserError, match="decodes whole sequences"):
        model.stream()
    with pytest.raises(lt.UserError, match="predicts a field of type tags"):
        build(tmp_path, PLAIN.replace("target: tags", "target: topic"))
    with pytest.raises(lt.UserError, match="from before the pooling"):
        build(tmp_path, PLAIN.replace("out:", "pool: {type: sequence_pool, pool_type: max}\nout:"))
