"""The network and the training that suit a draft's fields."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from lodtrain.advice.init import series
from lodtrain.advice.init.draft import Draft, one_or_all
from lodtrain.advice.init.forecasts import forecast_model

Section: TypeAlias = dict[str, Any]

_BATCH_SIZE = 32
_STREAM_BPTT = 64
_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 100
_FEW_EXAMPLES = 1000


class _Pace(NamedTuple):
    effort: int  # epochs, times the root of an epoch's batches: four times the data gets twice the steps
    lr: float
    clip_norm: int = 5


def choose_model(draft: Draft) -> Section:
    if draft.head == "language_model":
        return _language_model(draft)
    if draft.answers == "horizon":
        return forecast_model(draft, partial(_vectors, draft))
    model: Section = {}
    by_step = draft.answers == "step"
    summaries = [_vectors(draft, model, name) for name in draft.extras]
    for names in draft.sequences:
        suffix = f"_{names[0]}" if len(draft.sequences) > 1 else ""
        inputs = series.shortened(draft, model, names, [_vectors(draft, model, name) for name in names])
        width = 128 if by_step else 64
        encoder: Section = {"type": "basic_lstm", "input": one_or_all(inputs), "hidden_size": width}
        if not draft.is_causal:
            encoder["bidirectional"] = True
        if draft.head == "decoder":
            encoder |= {"num_layers": 2, "dropout_prob": 0.3}
        model[last := f"encoder{suffix}"] = encoder
        if not by_step:
            model[last := f"pool{suffix}"] = {"type": "sequence_pool", "pool_type": "max"}
        summaries.append(last)
    if draft.extras or len(summaries) > 1:
        model["hidden"] = {"type": "fc", "input": one_or_all(summaries), "size": 64, "act": "relu"}
    head: Section = {"type": draft.head, "target": draft.target}
    if draft.shortcut:
        head["shortcut"] = draft.shortcut
        draft.reasons.setdefault(
            "model.out", "the shortcut is a linear model of the text, beside the network"
        )
    if draft.head == "decoder":
        head |= {"embedding_size": 32, "dropout_prob": 0.3, "label_smoothing": 0.1}
    elif draft.head != "regressor":
        model["drop"] = {"type": "dropout", "dropout_prob": 0.3}
    has_probabilities = draft.fields[draft.target]["type"] in ("label", "labels", "spans")
    if has_probabilities and draft.data["valid"] is not None:
        head["calibrate"] = True
    model["out"] = head | draft.head_options
    if draft.wait:
        model["until"] = {
            "type": "regressor",
            "target": draft.wait,
            "loss": "mae",
            "minimum": 0,
            "weight": 0.3,
        }
    return model


def choose_training(draft: Draft) -> Section:
    is_stream = bool(draft.data.get("stream"))
    batches = math.ceil(max(draft.size, 1) / (_BATCH_SIZE * (_STREAM_BPTT if is_stream else 1)))
    pace = _pace(draft)
    epochs = min(max(round(pace.effort / math.sqrt(batches)), _FEWEST_EPOCHS), _MOST_EPOCHS)
    train: Section = {"epochs": epochs, "batch_size": _BATCH_SIZE}
    if is_stream:
        train["bptt"] = _STREAM_BPTT
    train |= {
        "optimizer": {"type": "adam", "lr": pace.lr, "beta2": 0.98},
        "schedule": {"type": "cosine"},
        "clip_norm": pace.clip_norm,
        "precision": "auto",
    }
    draft.reasons |= {
        "train.epochs": "by the size of the data",
        "train.schedule": "the rate falls to zero by the last epoch",
        "train.precision": "bfloat16 where the processor makes that faster",
    }
    if draft.data["valid"] and _is_judged_by_loss(draft):
        train["monitor"] = "loss"
        draft.reasons["train.monitor"] = "it tells epochs apart better than a share of right answers"
    return train


def _is_judged_by_loss(draft: Draft) -> bool:
    """A share of right answers is noisy. The loss rises too soon, unless a mix or smoothing tempers it."""
    is_tempered = draft.head == "decoder" or bool(draft.shortcut and draft.answers == "example")
    return draft.head in ("classifier", "crf", "decoder") and (is_tempered or draft.size < _FEW_EXAMPLES)


def _pace(draft: Draft) -> _Pace:
    if draft.head == "decoder":
        return _Pace(effort=320, lr=0.005, clip_norm=1)
    if draft.series_steps:
        return _Pace(*series.PACE)
    if draft.shortcut:
        return _Pace(effort=120 if draft.answers == "step" else 75, lr=0.008)
    return _Pace(effort=200, lr=0.003 if draft.data.get("stream") else 0.006)


def _language_model(draft: Draft) -> Section:
    embed: Section
    head: Section
    if draft.fields[draft.target].get("split") == "chars":
        embed, encoder, head = {"size": 64}, {"hidden_size": 256, "dropout_prob": 0.1}, {}
    else:
        embed, encoder = {"size": 256, "dropout_prob": 0.3}, {"hidden_size": 256, "dropout_prob": 0.3}
        head = {"tie_weights": True}
    return {
        "embed": {"type": "embedding", "input": draft.target, **embed},
        # With the default bias, cells saturate along a stream, and a fresh state can then lead anywhere.
        "encoder": {"type": "basic_lstm", **encoder, "forget_bias": 0},
        "out": {"type": "language_model", "target": draft.target, **head},
    }


def _vectors(draft: Draft, model: Section, name: str) -> str:
    """Add the layers that turn a field into vectors, and return what to call these in an `input`."""
    field = draft.fields[name]
    if field["type"] in ("number", "series", "time"):
        return name
    if field["type"] == "pretrained":
        model[f"drop_{name}"] = {"type": "dropout", "input": name, "dropout_prob": 0.4}
        return f"drop_{name}"
    embed = model[f"embed_{name}"] = {"type": "embedding", "input": name, "size": 32}
    if isinstance(field.get("split"), list):
        model[f"spell_{name}"] = {"type": "basic_lstm", "hidden_size": 32, "bidirectional": True}
        return f"spell_{name}.last"
    if field.get("lower"):
        embed |= {"size": 100, "dropout_prob": 0.5, "word_dropout": 0.1}
    elif field.get("split") == "chars":
        embed |= {"size": 64, "dropout_prob": 0.2}
    return f"embed_{name}"
