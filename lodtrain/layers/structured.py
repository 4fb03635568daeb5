"""Losses over whole sequences of labels: the linear-chain CRF, and CTC."""

from __future__ import annotations

from lodtrain.errors import suggest
from lodtrain.graph import Variable, current_program
from lodtrain.layers.declare import apply, layer
from lodtrain.layers.parameters import ParamAttr, Parameters, WeightAttr, given_name
from lodtrain.ops import checks
from lodtrain.ops.crf import CrfDecode, CrfLoss
from lodtrain.ops.ctc import CtcLoss
from lodtrain.ops.padding import Unpad
from lodtrain.options import Count


def _unpadded(x: Variable, length: Variable | None, batch_first: bool = True) -> Variable:
    return apply(Unpad(batch_first), x, length) if length else x


def _batch(x: Variable, length: Variable | None, batch_first: bool = True) -> int:
    return Unpad(batch_first).batch(x, length) if length else -1


def _transition(scores: Variable, attr: WeightAttr) -> Variable:
    parameters = Parameters("linear_chain_crf", checks.matrices("linear_chain_crf", scores))
    return parameters.weight(attr, (scores.width + 2, scores.width))


@layer(config=False)
def linear_chain_crf(
    input: Variable, label: Variable, param_attr: WeightAttr = None, length: Variable | None = None
) -> Variable:
    """-log P(label) for each sequence, as (sequences, 1); 0 for an empty one.

        score(tags) = w[0, first] + w[1, last] + sum of input[t, tag t] + sum of w[2 + tag t, tag t+1]
        P(tags) = exp(score(tags)) / the sum of that over all tags

    For K tags, the input is K wide and w is (K + 2, K).

    Args:
        label: A tag for each row.
        length: The lengths, if the input is a padded batch (B, T, K) and the label (B, T).
    """
    scores = _unpadded(input, length)
    return apply(
        CrfLoss(_batch(input, length)), scores, _transition(scores, param_attr), _unpadded(label, length)
    )


@layer(config=False)
def crf_decoding(
    input: Variable,
    param_attr: ParamAttr | str,
    label: Variable | None = None,
    length: Variable | None = None,
) -> Variable:
    """The tags with the highest score (Viterbi), as (rows, 1).

    Args:
        param_attr: Names the parameter of a linear_chain_crf in this program.
        label: If given, the result is 1 where the best tags equal these, and 0 elsewhere.
        length: The lengths, if the input is a padded batch (B, T, K). The result is then (B, T).
    """
    name, parameters = (
        given_name(param_attr) or "",
        {parameter.name: parameter for parameter in current_program().parameters()},
    )
    if name not in parameters:
        raise ValueError(
            f"crf_decoding: the program has no parameter {name!r}; linear_chain_crf makes it. "
            f"{suggest(name, parameters)}"
        )
    tags = label and _unpadded(label, length)
    return apply(CrfDecode(), _unpadded(input, length), parameters[name], tags, length and input)


@layer(config=False)
def warpctc(
    input: Variable,
    label: Variable,
    blank: Count = 0,
    norm_by_times: bool = False,
    input_length: Variable | None = None,
    label_length: Variable | None = None,
) -> Variable:
    """The CTC loss, -log P(label), for each sequence of logits, as (sequences, 1).

    P sums over every way to give each frame a class such that merging repeats and then dropping blanks
    leaves the label. A label needs a frame for each entry, and one more between equal neighbours. With fewer,
    its loss is infinite and its gradient 0.

    Args:
        label: As many sequences of ids, without the blank.
        blank: The class that stands for no label.
        norm_by_times: Divide each loss, and so its gradient, by its number of frames.
        input_length: The lengths, if the input is a padded batch (T, B, classes).
        label_length: The lengths, if the label is a padded batch (B, L).
    """
    logits = _unpadded(input, input_length, batch_first=False)
    op = CtcLoss(blank, norm_by_times, batch=_batch(input, input_length, batch_first=False))
    return apply(op, logits, _unpadded(label, label_length))
