"""The speed-ups that lodtrain aims at, by the names of their rows, and the table that ends a run."""

from benchmarks.table import Row

TARGETS = {
    "float32, beside PyTorch's fastest mode": {
        "sst2 LSTM, training": 2.4,
        "sst2 GRU, training": 4.4,
        "chunk, training": 3.4,
        "vowels, training": 6,
        "ptb, training": 1.5,
    },
    "bfloat16, beside PyTorch with autocast": {
        "sst2 LSTM, training in bfloat16": 2.5,
        "chunk, training in bfloat16": 3.5,
        "ptb, training in bfloat16": 1.6,
    },
    "`Model.predict` from text, beside ONNX Runtime on ready ids": {
        "one sentence, float32": 1.5,
        "the test set, float32": 1.5,
    },
    "the same in int8, beside its `quantize_dynamic` model": {
        "one sentence, int8": 1.5,
        "the test set, int8": 1.5,
    },
    "one layer, beside PyTorch's faster mode": {"layer, worst shape": 1},
    "the g2p-decoder recipe, beside the release 855a915": {
        "g2p-decoder, training": 1.5,
        "g2p-decoder, scoring": 1.5,
    },
}
LEAST = {name: target for targets in TARGETS.values() for name, target in targets.items()}
COLD = ", cold"  # ends the name of a row's twin whose token cache starts empty


def summary(rows):
    """A line for each target, also for those that this run did not measure."""
    found = {row.name: row for row in rows}
    yield "| | work | ratio | target | |\n| --- | --- | ---: | ---: | --- |"
    for title, targets in TARGETS.items():
        for place, (name, target) in enumerate(targets.items()):
            row = found.get(name, Row(name, skipped="not in this run"))
            ratio = "" if row.skipped else f"{row.ratio:.2f}x"
            if cold := found.get(name + COLD):
                ratio += f" with a warm token cache; {cold.ratio:.2f}x cold"
            yield f"| {'' if place else title} | {name} | {ratio} | {target:g}x | {row.verdict} |"
