"""Tasks whose last batch has fewer examples, or lanes with tokens, than there are ranks."""

import random

from tests.training import tasks

# Adam would hide a wrong factor on the gradient, and so would clipping at every step.
SGD = "train={optimizer: {type: momentum, lr: 0.1}, clip_norm: 3}"

TAGGER = """\
threads: 1
data:
  train: train.conll
  valid: valid.conll
  test: valid.conll
  fields:
    words: {type: tokens, column: 0}
    chunks: {type: tags, column: 1}
model:
  embed: {type: embedding, input: words, size: 8, dropout_prob: 0.2}
  encoder: {type: basic_gru, hidden_size: 8, bidirectional: true, dropout_prob: 0.2}
  out: {type: crf, target: chunks}
train: {batch_size: 8}
"""


def classifier(folder):
    """120 examples, in batches of 17."""
    path = tasks.classifier(folder, noise=0.1)
    path.write_text(path.read_text().replace("batch_size: 12", "batch_size: 17"))
    return path


def tagger(folder):
    """49 sentences, in batches of 8."""
    generator = random.Random(0)
    phrases = ["the B-NP\ncat I-NP\n", "tea B-NP\n", "saw B-VP\n", "a B-NP\nsaw I-NP\n", "so O\n"]
    for name, count in (("train", 49), ("valid", 20)):
        sentences = ("".join(generator.choices(phrases, k=generator.randint(1, 5))) for _ in range(count))
        (folder / f"{name}.conll").write_text("\n".join(sentences))
    (folder / "chunks.yaml").write_text(TAGGER)
    return folder / "chunks.yaml"


def shortcut(folder):
    path = tagger(folder)
    path.write_text(TAGGER.replace("target: chunks", "target: chunks, shortcut: {input: words, size: 256}"))
    return path


def stream(folder):
    """Ten batches of 8 x 12 tokens, and one token more."""
    path = tasks.language_model(folder)
    text = (folder / "text.txt").read_text("utf-8")
    (folder / "text.txt").write_text(text[:960] + "\n", "utf-8")
    (folder / "valid.txt").write_text(text[960:], "utf-8")
    path.write_text(path.read_text().replace("valid: 0.1", "valid: valid.txt\n  test: valid.txt"))
    return path


TASKS = {"classifier": classifier, "tagger": tagger, "shortcut": shortcut, "stream": stream}
