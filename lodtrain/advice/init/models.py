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
_ROWS_A_BATCH, _MOST_DECAY = 1600, 2
_STREAM_BPTT = 64
_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 100
_FEW_EXAMPLES = 1000


class _Pace(NamedTuple):
    effort: int  # epochs, times the root of an epoch's batches: four times the data gets twice the steps
    lr: float
    clip_norm: int = 5
    batch_size: int = _BATCH_SIZE
    decay: float = 0  # weights that no gradient holds up shrink by e to this power, at the first rate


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
        if _follows_readings(draft):
            encoder["type"] = "basic_gru"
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
    pace = _pace(draft)
    batches = math.ceil(max(draft.size, 1) / (pace.batch_size * (_STREAM_BPTT if is_stream else 1)))
    epochs = min(max(round(pace.effort / math.sqrt(batches)), _FEWEST_EPOCHS), _MOST_EPOCHS)
    train: Section = {"epochs": epochs, "batch_size": pace.batch_size}
    if is_stream:
        train["bptt"] = _STREAM_BPTT
    weight_decay = float(f"{min(pace.decay / (pace.lr * epochs * batches), _MOST_DECAY):.2g}")
    decay = {"type": "adamw", "weight_decay": weight_decay} if weight_decay else {}
    train |= {
        "optimizer": {"type": "adam", "lr": pace.lr, "beta2": 0.98} | decay,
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
    elif draft.data["valid"] and draft.answers == "horizon":
        train["monitor"] = "loss"
        draft.reasons["train.monitor"] = "it counts the interval too"
    return train


def _is_judged_by_loss(draft: Draft) -> bool:
    """A share of right answers is noisy. The loss rises too soon, unless a mix or smoothing tempers it."""
    if _predicts_next(draft):
        return True
    is_tempered = draft.head == "decoder" or bool(draft.shortcut and draft.answers == "example")
    return draft.head in ("classifier", "crf", "decoder") and (is_tempered or draft.size < _FEW_EXAMPLES)


def _predicts_next(draft: Draft) -> bool:
    return bool(draft.fields[draft.target].get("next"))


def _follows_readings(draft: Draft) -> bool:
    """Whether each row of a table has a target of its own, other than the next event."""
    return draft.answers == "step" and draft.is_causal and not _predicts_next(draft)


def _pace(draft: Draft) -> _Pace:
    if draft.answers == "horizon":
        stride = draft.data["window"].get("stride", 1)  # an epoch then holds only so small a part of the data
        size = _BATCH_SIZE * (1 + (draft.size > _FEW_EXAMPLES))
        return _Pace(effort=round(55 * math.sqrt(min(stride, 6))), lr=0.004, clip_norm=1, batch_size=size)
    if _follows_readings(draft):  # a few long sequences need small batches, and are soon known by heart
        size = min(max(round(_ROWS_A_BATCH * draft.size / draft.rows), 2), _BATCH_SIZE)
        return _Pace(effort=360, lr=0.01, clip_norm=1, batch_size=size, decay=15)
    if _predicts_next(draft):
        return _Pace(effort=110, lr=0.006)
    if draft.head == "decoder":
        return _Pace(effort=320, lr=0.005, clip_norm=1)
    if draft.series_steps:
        size = series.batch_size(draft, _BATCH_SIZE)
        return _Pace(effort=200, lr=0.003 if size < _BATCH_SIZE else 0.006, batch_size=size)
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
