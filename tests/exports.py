"""Texts with spans, written as each labelling tool exports them."""

import csv
import io
import json


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def _units(text, offset):
    return len(text[:offset].encode("utf-16-le")) // 2


def _doccano(texts):
    return lines(
        {"id": n, "text": text, "label": [[_units(text, a), _units(text, b), kind] for a, b, kind in spans]}
        | {"Comments": []}
        for n, (text, spans) in enumerate(texts)
    )


def _doccano_relations(texts):
    return lines(
        {"id": n, "text": text, "relations": []}
        | {"entities": [{"id": 1, "label": kind, "start_offset": a, "end_offset": b} for a, b, kind in spans]}
        for n, (text, spans) in enumerate(texts)
    )


def _prodigy(texts):
    answers = [
        *((text, spans, "accept") for text, spans in texts),
        ("No", [], "reject"),
        ("Eh", [], "ignore"),
    ]
    return lines(
        {"text": text, "_input_hash": n * 7919, "_view_id": "ner_manual", "answer": answer}
        | {"tokens": [{"text": text, "start": 0, "end": len(text), "id": 0}]}
        | ({"spans": [{"start": a, "end": b, "label": kind} for a, b, kind in spans]} if spans else {})
        for n, (text, spans, answer) in enumerate(answers)
    )


def _values(text, spans):
    return [
        {"start": _units(text, a), "end": _units(text, b), "text": text[a:b], "labels": [kind]}
        for a, b, kind in spans
    ]


def _label_studio(texts):
    def task(text, annotations):
        guess = [{"result": [{"value": value} for value in _values(text, [(0, 1, "GUESS")])]}]
        return {"id": 1, "annotations": annotations, "predictions": guess, "data": {"text": text}}

    skipped = {"result": [], "was_cancelled": True}
    others = [{"type": "relation", "from_id": "a"}, {"type": "choices", "value": {"choices": ["ok"]}}]
    tasks = [task("Not seen", []), task("Skipped", [skipped])]
    for text, spans in texts:
        results = [{"type": "labels", "value": value} for value in _values(text, spans)]
        tasks.append(task(text, [{"result": results + others, "was_cancelled": False}, skipped]))
    return json.dumps(tasks)


def _label_studio_min(texts):
    records = [
        {"text": text, "id": n, "annotator": 1, "annotation_id": n, "lead_time": 1.5 + n}
        | ({"label": _values(text, spans)} if spans else {})
        for n, (text, spans) in enumerate(texts)
    ]
    return json.dumps(records, indent=2)


def _label_studio_csv(texts):
    file = io.StringIO()
    rows = [
        [n, json.dumps(_values(text, spans)) if spans else "", text] for n, (text, spans) in enumerate(texts)
    ]
    csv.writer(file).writerows([["annotation_id", "label", "text"], *rows])
    return file.getvalue()


# The file's name, the column of spans, and the writer.
EXPORTS = {
    "doccano": ("all.jsonl", "label", _doccano),
    "doccano with relations": ("all.jsonl", "entities", _doccano_relations),
    "prodigy": ("ner.jsonl", "spans", _prodigy),
    "label studio": ("project.json", "annotations", _label_studio),
    "label studio min": ("project.json", "label", _label_studio_min),
    "label studio csv": ("project.csv", "label", _label_studio_csv),
}


def sentences(count):
    """A person and a place in each, but for every fifth."""
    people, places = ["Anna", "Bo Li", "Émile", "Dov"], ["Oslo", "New York", "Lima"]
    texts = []
    for n in range(count):
        start, person, place = ["", "🎉 ", "Today, "][n % 7 % 3], people[n % 4], places[n % 3]
        text = f"{start}{person}'s friend left {place}{'.!'[n % 2]} ({n})"
        spans = [
            (text.index(name), text.index(name) + len(name), kind)
            for name, kind in ((person, "PER"), (place, "LOC"))
        ]
        texts.append((text, spans) if n % 5 else (f"Nobody left on day {n}.", []))
    return texts
