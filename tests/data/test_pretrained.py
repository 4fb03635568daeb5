"""The pretrained field, on a tiny encoder whose vectors can be worked out by hand."""

import json
import shutil
import sqlite3

import numpy as np
import pytest
import yaml

import lodtrain as lt
from lodtrain import checkpoint
from lodtrain.data.pretrained.encoder import Encoder
from tests.cli.calling import caller
from tests.tasks import assert_independent_of_batching, trained, write_jsonl

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
pytest.importorskip("tokenizers")

GOOD, BAD = ["fine", "great", "superb"], ["poor", "bad", "awful"]
PIECES = ["[UNK]", "[CLS]", "[SEP]", "a", "it", "is", "!", "##ly", *GOOD, *BAD]
POSITIONS = 20
MODEL = {
    "pool": {"type": "sequence_pool", "input": "bert", "pool_type": "sum"},
    "out": {"type": "classifier", "target": "label"},
}


def write_encoder(folder, scale=1, output="last_hidden_state"):
    """A piece's vector is its id and its sentiment, then its position, which fails past POSITIONS."""
    moods = [(piece in GOOD) - (piece in BAD) for piece in PIECES]
    table = np.float32([[id_ / 100, scale * mood, 0] for id_, mood in enumerate(moods)])
    places = np.float32([[0, 0, place / 100] for place in range(-1, POSITIONS)])
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        tiny (int64[B, T] input_ids, int64[B, T] attention_mask) => (float[B, T, 3] {output}) {{
            axis = Constant <value_int = 1> ()
            counted = CumSum (attention_mask, axis)
            words = Gather (table, input_ids)
            where = Gather (places, counted)
            {output} = Add (words, where)
        }}""")
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (table, places), ("table", "places")))
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "onnx/model.onnx")
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": True,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {piece: id_ for id_, piece in enumerate(PIECES)},
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": POSITIONS}))


def reviews(words):
    return [{"text": f"It is {word}{'!' * n}", "label": word in GOOD} for n in range(5) for word in words]


def train_on_encoder(folder, **field):
    """Test has only words that train lacks."""
    examples = reviews(GOOD[:2] + BAD[:2]) + reviews(GOOD[2:] + BAD[2:])
    bert = {"type": "pretrained", "column": "text", "model": "tiny"} | field
    fields = {"bert": bert, "label": {"type": "label"}}
    return trained(
        folder, examples, fields, MODEL, held_out=10, epochs=4, optimizer={"type": "adam", "lr": 0.3}
    )


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    write_encoder(folder / "tiny")
    return train_on_encoder(folder)


@pytest.fixture
def task(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_encoder(tmp_path / "tiny")
    return train_on_encoder(tmp_path)


def vectors(model, text):
    return np.array(model.predict([text], layer="bert")[0]["bert"]).reshape(-1, 3) * [100, 1, 100]


def test_the_encoder_tells_of_words_that_train_lacks(shared):
    assert shared.metrics()["accuracy"] == 1
    assert_independent_of_batching(shared)


def test_a_word_has_the_mean_of_its_pieces(shared):
    expected = [[4, 0, 1], [(12 + 7) / 2, -0.5, 2.5], [6, 0, 4], [0, 0, 0], [0, 0, 5]]
    assert np.allclose(vectors(shared.model, "IT badly! \ufffd \ud800"), expected, atol=1e-4)
    assert vectors(shared.model, "").shape == (0, 3)


@pytest.mark.parametrize("length", [16, 17, 29, 100])
def test_a_text_of_any_length_has_context_on_both_sides(shared, length):
    ids = np.random.default_rng(0).integers(8, len(PIECES), length)
    found = vectors(shared.model, " ".join(PIECES[id_] for id_ in ids)).round()
    assert found[:, 0].tolist() == ids.tolist()
    assert found[2:, 2].min() == 3 and found[:-2, 2].max() == 14  # of a window's 16


def test_each_text_is_encoded_once_and_damage_is_mended(task, monkeypatch, caplog):
    counts, call = [], Encoder.__call__
    monkeypatch.setattr(Encoder, "__call__", lambda *given: counts.append(len(given[1])) or call(*given))
    (file,) = (task.folder / "cache").rglob("*.sqlite")

    def encoded_by_another_run():
        counts.clear()
        lt.train(task.folder / "config.yaml", ["threads=2"], task.folder / "again", overwrite=True)
        ours, theirs = (checkpoint.load(task.folder / run).parameters for run in ("again", "run"))
        assert (ours["out_w"] == theirs["out_w"]).all()
        return sum(counts)

    before = file.read_bytes()
    task.model.predict(["a private text"])
    assert file.read_bytes() == before and encoded_by_another_run() == 0
    with sqlite3.connect(file) as store:
        store.execute("UPDATE vectors SET data = zeroblob(length(data)) WHERE rowid = 1")
    store.close()
    assert encoded_by_another_run() == 1
    file.write_bytes(b"no database" * 99)
    assert encoded_by_another_run() > 30 and "cannot cache the encoder's vectors" in caplog.text


def test_a_model_needs_its_own_encoder(task, monkeypatch, capsys):
    folder, call = task.folder, caller(capsys)
    stored = checkpoint.load(folder / "run").fields["bert"]
    assert (stored["model"], stored["revision"], len(stored["sha256"])) == ("tiny", None, 64)
    (folder / "elsewhere").mkdir()
    monkeypatch.chdir(folder / "elsewhere")
    shutil.move(folder / "tiny", folder / "kept")
    assert "needs the encoder that was in" in call("evaluate", folder / "run", status=2)
    call("export", folder / "run", "--output", "model.onnx")
    shutil.copytree(folder / "kept", "tiny")
    assert task.metrics()["accuracy"] == 1
    write_encoder(folder / "tiny", scale=2)
    assert "holds another encoder" in call("evaluate", folder / "run", status=2)


def test_the_hub_is_asked_for_the_commit_that_was_trained_on(tmp_path, monkeypatch):
    asked = []

    def download(name, revision, **options):
        asked.append((name, revision))
        if not (tmp_path / "c0ffee").exists():
            raise OSError("no network")
        return tmp_path / "c0ffee"

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    write_encoder(tmp_path / "c0ffee")
    task = train_on_encoder(tmp_path, model="owner/tiny", revision="v1")
    assert task.metrics()["accuracy"] == 1
    assert (asked[0], asked[-1]) == (("owner/tiny", "v1"), ("owner/tiny", "c0ffee"))
    shutil.rmtree(tmp_path / "c0ffee")
    with pytest.raises(lt.UserError, match="did not give it at revision c0ffee: no network"):
        lt.load(tmp_path / "run").predict(["a"])


@pytest.mark.parametrize(
    ("spoil", "field", "message"),
    [
        (lambda tiny: (tiny / "tokenizer.json").unlink(), {}, "has no tokenizer.json"),
        (lambda tiny: shutil.rmtree(tiny / "onnx"), {}, "Name an encoder in ONNX"),
        (lambda tiny: (tiny / "onnx/model.onnx").write_text("version"), {}, "cannot load the encoder"),
        (lambda tiny: write_encoder(tiny, output="logits"), {}, "no vector for each token"),
        (
            lambda tiny: (tiny / "config.json").write_text('{"max_position_embeddings": -1}'),
            {},
            "-1 positions",
        ),
        (str, {"revision": "v1"}, "has no revisions"),
        (str, {"over": "label"}, "no field of type tokens"),
    ],
)
def test_what_is_no_encoder_is_refused(tmp_path, spoil, field, message):
    write_encoder(tmp_path / "tiny")
    spoil(tmp_path / "tiny")
    with pytest.raises(lt.UserError, match=message):
        train_on_encoder(tmp_path, **field)


@pytest.mark.slow
def test_init_puts_the_encoder_beside_the_words(tmp_path, monkeypatch, capsys):
    call = caller(capsys)
    monkeypatch.chdir(tmp_path)
    write_encoder(tmp_path / "tiny")
    examples = [example | {"spans": [[0, 2, "THING"]]} for example in reviews(GOOD + BAD)]
    write_jsonl(tmp_path / "texts.jsonl", examples)
    config = yaml.safe_load(call("init", "texts.jsonl", "--target", "spans", "--pretrained", "tiny"))
    assert config["data"]["fields"]["pretrained"]["over"] == "text"
    call("train", "texts.yaml", "train.max_steps=2")
    assert "pretrained: pretrained" in call("check", "texts.yaml")
    write_jsonl(tmp_path / "series.jsonl", [{"x": [n, 1.5, 2], "label": "ab"[n % 2]} for n in range(30)])
    assert "this task has none" in call("init", "series.jsonl", "--pretrained", "tiny", status=2)


@pytest.mark.slow
def test_a_real_encoder_reads_words_in_context(tmp_path):
    try:
        task = train_on_encoder(tmp_path, model="Xenova/all-MiniLM-L6-v2")
    except lt.UserError as error:
        if "did not give it" not in str(error):
            raise
        pytest.skip("the hub cannot be reached")
    texts = ["money in the bank", "a loan from the bank", "fishing from the river bank", "so " * 600 + "bank"]
    rows = [np.array(record["bert"]) for record in task.model.predict(texts, layer="bert")]
    assert [part.shape for part in rows] == [(4, 384), (5, 384), (5, 384), (601, 384)]
    money, loan, river, _ = (part[-1] for part in rows)
    assert np.linalg.norm(money - loan) < np.linalg.norm(money - river)
