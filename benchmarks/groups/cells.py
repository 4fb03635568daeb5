"""What a cell of one's own, the regularisers and the fused op cost: forward and backward, ragged lengths."""

from benchmarks import workloads
from benchmarks.harness import Side, require
from benchmarks.table import OURS, cost_row, speed_row

SHAPE = {"hidden": 128, "lengths": workloads.lengths(32, ragged=True)}
BUILT_IN = {"basic_lstm": Side("ours.layer", **SHAPE)}
STARTERS = ("peephole_lstm", "projected_lstm", "zoneout", "slstm", "min_gru")
UNFUSED = {"its unfused graph": Side("ours.expand_concat_fc", **SHAPE, fused=False)}
REGULARISED = Side("ours.layer", **SHAPE, recurrent_dropout=0.25, weight_dropout=0.25)


def looped(cell):
    return {
        "PyTorch loop, padded": Side(f"pytorch.{cell}", **SHAPE),
        "PyTorch loop, shrinking": Side(f"pytorch.{cell}", **SHAPE, packed=True),
    }


RACES = [
    ("recurrent around lstm_unit", Side("ours.around_lstm_unit", **SHAPE), BUILT_IN, cost_row, 1.5),
    ("recurrent_dropout and weight_dropout", REGULARISED, BUILT_IN, cost_row, 1.15),
    ("fusion_seqexpand_concat_fc", Side("ours.expand_concat_fc", **SHAPE), UNFUSED, speed_row, 1.5),
    ("layer-norm LSTM", Side("ours.layer_norm_lstm", **SHAPE), looped("layer_norm_lstm"), speed_row, 3),
    *(
        (f"{name}.yaml", Side("ours.starter", name=name, **SHAPE), BUILT_IN, cost_row, 1.5)
        for name in STARTERS
    ),
    ("sLSTM", Side("ours.starter", name="slstm", **SHAPE), looped("slstm"), speed_row, 4),
]


def rows(bench):
    for name, ours, peers, make_row, target in RACES:
        if bench.wants(name):
            if any(peer.module == "pytorch" for peer in peers.values()):
                require("torch")
            yield make_row(name, bench.race({OURS: ours, **peers}, 0.15, rounds=9), target)
