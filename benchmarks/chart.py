"""Draw the speed-ups as a bar chart: python -m benchmarks.chart [RESULTS.json] [CHART.svg]"""

import json
from pathlib import Path
from xml.sax.saxutils import escape

import click

# The rows to draw, and their labels.
SECTIONS = {
    "Training, beside PyTorch's fastest mode": {
        "sst2 LSTM, training": "Sentence classifier, LSTM",
        "sst2 GRU, training": "Sentence classifier, GRU",
        "chunk, training": "Tagger, LSTM and CRF",
        "vowels, training": "Time-series classifier",
        "ptb, training": "Word language model",
        "layer-norm LSTM": "A cell written in YAML",
    },
    "Training in bfloat16, beside PyTorch with autocast": {
        "sst2 LSTM, training in bfloat16": "Sentence classifier, LSTM",
        "chunk, training in bfloat16": "Tagger, LSTM and CRF",
        "ptb, training in bfloat16": "Word language model",
    },
    "From text to records, beside ONNX Runtime on ready ids": {
        "one sentence, float32": "One sentence",
        "the test set, float32": "Many sentences",
        "one sentence, int8": "One sentence, int8",
        "the test set, int8": "Many sentences, int8",
    },
}
WIDTH, LEFT, RIGHT, LINE, BAR = 680, 200, 60, 28, 18
# Mid tones, which stand out on a white page and on a black one alike.
GREY, BLUE = "#768390", "#2f81f7"


def draw(results):
    ratios = {row["name"]: row["ratio"] for rows in results["groups"].values() for row in rows}
    sections = {
        title: bars
        for title, labels in SECTIONS.items()
        if (bars := {label: ratios[name] for name, label in labels.items() if ratios.get(name)})
    }
    if not sections:
        raise click.ClickException("these results have no row to draw. Run the groups jobs and inference")
    scale = (WIDTH - LEFT - RIGHT) / max(1, *(ratio for bars in sections.values() for ratio in bars.values()))
    shapes, y = [], 0
    for title, bars in sections.items():
        top = y = y + LINE
        shapes.append(_text(0, y - 6, title, 'font-weight="600"'))
        for label, ratio in bars.items():
            end = LEFT + ratio * scale
            shapes += [
                _text(LEFT - 10, y + BAR + 1, label, 'text-anchor="end"'),
                f'<rect x="{LEFT}" y="{y + 5}" width="{end - LEFT:.0f}" height="{BAR}" fill="{BLUE}"/>',
                _text(end + 8, y + BAR + 1, f"{ratio:.1f}\N{MULTIPLICATION SIGN}", 'font-weight="600"'),
            ]
            y += LINE
        shapes.append(f'<path d="M{LEFT + scale:.0f} {top}V{y}" stroke="{GREY}" stroke-width="2"/>')
        y += 10
    shapes.append(_text(LEFT + scale, y + 8, "equal speed", 'text-anchor="middle" font-size="12"'))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 16}" width="{WIDTH}" role="img" '
        f'font-family="system-ui, sans-serif" font-size="14" fill="{GREY}">\n'
        f"<title>How many times as fast lodtrain is</title>\n<desc>{escape(results['machine'])}</desc>\n"
        + "\n".join([*shapes, "</svg>\n"])
    )


def _text(x, y, words, attributes):
    return f'<text x="{x:.0f}" y="{y}" {attributes}>{escape(words)}</text>'


@click.command(help=__doc__)
@click.argument("results", default="build/benchmarks.json", type=click.File())
@click.argument("chart", default="docs/speed.svg", type=Path)
def main(results, chart):
    chart.write_text(draw(json.load(results)), encoding="utf-8")


if __name__ == "__main__":
    main()
