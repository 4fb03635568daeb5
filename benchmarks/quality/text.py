"""Classes of texts, and entities in them."""

import csv
import json
import random
import re
from itertools import groupby

from benchmarks.harness import require


def holdout(examples):
    """Without repeats, shuffled; a fifth is for testing."""
    examples = list(dict.fromkeys(examples))
    random.Random(0).shuffle(examples)
    return examples[len(examples) // 5 :], examples[: len(examples) // 5]


def _lines(path, encoding="utf-8"):
    return [line.strip() for line in path.read_bytes().decode(encoding).split("\n")]


def labelled(path, encoding="utf-8"):
    """Lines of a label and a text. Of a label such as NUM:date, the first part counts."""
    pairs = (line.split(" ", 1) for line in _lines(path, encoding) if line)
    return [(text, label.split(":")[0]) for label, text in pairs]


def messages(path):
    with path.open(encoding="latin-1", newline="") as file:
        return [(text, label) for label, text, *_ in list(csv.reader(file))[1:]]


def sentences(path):
    """(words, spans of words) from a column file in IOB1 or BIO."""
    for is_filled, rows in groupby((line.split() for line in _lines(path)), bool):
        words, tags = zip(*rows, strict=True) if is_filled else ((), ())
        if words and words[0] != "-DOCSTART-":
            yield words, _spans(tags)


def _spans(tags):
    spans = []
    for place, tag in enumerate(tags):
        if tag[0] == "I" and spans and spans[-1][1:] == (place, tag[2:]):
            spans[-1] = (spans[-1][0], place + 1, tag[2:])
        elif tag != "O":
            spans.append((place, place + 1, tag[2:]))
    return tuple(spans)


def _as_typed(words, spans):
    """The words as running text, with no space before closing punctuation, and the spans in characters."""
    text, places = "", []
    for word in words:
        text += "" if not text or re.fullmatch(r"[.,;:!?)]|'s", word) or text[-1] == "(" else " "
        places.append((len(text), len(text) + len(word)))
        text += word
    located = [{"start": places[a][0], "end": places[b - 1][1], "label": kind} for a, b, kind in spans]
    return {"text": text, "spans": located}


class Texts:
    metric, peer_name = "accuracy", "n-gram SVM"

    def __init__(self, train, test):
        self.train, self.test = train, test

    def write(self, folder):
        with (folder / "texts.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "label"), *self.train])
        return folder / "texts.csv"

    def answers(self, model):
        return [record["out"]["label"] for record in model.predict([{"text": text} for text, _ in self.test])]

    def score(self, answers):
        return sum(answer == label for answer, (_, label) in zip(answers, self.test, strict=True)) / len(
            answers
        )

    def peer(self):
        require("sklearn")
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.pipeline import make_pipeline, make_union
        from sklearn.svm import LinearSVC

        words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        model = make_pipeline(make_union(words, letters), LinearSVC(random_state=0))
        return model.fit(*zip(*self.train, strict=True)).predict([text for text, _ in self.test]).tolist()


class Entities:
    """lodtrain gets running text, and the peer gets the data set's own tokens."""

    metric, peer_name = "span F1", "CRFsuite"

    def __init__(self, train, test):
        self.train, self.test = train, test

    def write(self, folder):
        lines = (json.dumps(_as_typed(*sentence)) + "\n" for sentence in self.train)
        (folder / "entities.jsonl").write_text("".join(lines))
        return folder / "entities.jsonl"

    def answers(self, model):
        texts = [{"text": _as_typed(*sentence)["text"]} for sentence in self.test]
        return [record["out"]["spans"] for record in model.predict(texts)]

    def score(self, answers):
        found, true = (
            {
                (at, span["start"], span["end"], span["label"])
                for at, spans in enumerate(side)
                for span in spans
            }
            for side in (answers, [_as_typed(*sentence)["spans"] for sentence in self.test])
        )
        return 2 * len(found & true) / (len(found) + len(true))

    def peer(self):
        require("sklearn_crfsuite")
        from sklearn_crfsuite import CRF

        crf = CRF(c1=0.1, c2=0.1, max_iterations=100, all_possible_transitions=True)
        crf.fit([_features(words) for words, _ in self.train], [_tags(*sentence) for sentence in self.train])
        return [
            _as_typed(words, _spans(crf.predict_single(_features(words))))["spans"] for words, _ in self.test
        ]


def _tags(words, spans):
    inside = {at: f"{'B' if at == a else 'I'}-{kind}" for a, b, kind in spans for at in range(a, b)}
    return [inside.get(at, "O") for at in range(len(words))]


def _features(words):
    """Those of each word and of its two neighbours."""
    own = [
        {"word": word.lower(), "end3": word[-3:], "end2": word[-2:], "start3": word[:3]}
        | {"upper": word.isupper(), "title": word.istitle()}
        for word in words
    ]
    near = [{"edge": True}, *own, {"edge": True}]
    return [
        {f"{side}{key}": value for side in range(3) for key, value in near[at + side].items()}
        for at in range(len(words))
    ]
