import sys
import unicodedata

import pytest

from lodtrain.config import parse
from lodtrain.data import DataOptions, load_splits
from lodtrain.data.segments import segment, text_tokens
from lodtrain.errors import UserError

CASES = {
    "free, free! (free.)": "free , free ! ( free . )",
    "Don't go; it's London’s, I'LL say 'so'": "Do n't go ; it 's London ’s , I 'LL say ' so '",
    "it 's what they do n't say": "it 's what they do n't say",
    "l'Europe d'abord, İstanbul'da": "l ' Europe d ' abord , İstanbul ' da",
    "£1,000.50 at 12:30, 3rd mp3 in 2024.": "£ 1,000.50 at 12:30 , 3rd mp3 in 2024 .",
    "well... e-mail -- U.S..": "well ... e - mail -- U . S . .",
    "नमस्ते दुनिया। مَرْحَبًا، עִבְרִית": "नमस्ते दुनिया । مَرْحَبًا ، עִבְרִית",
    "می\u200cخواهم co\u00adop": "می\u200cخواهم co\u00adop",
    "\ufeffa\u00a0b\u200bc\u200e\x00d\u3000e\r\n": "a b c d e",
    "hi👨\u200d👩\u200d👧👍🏽🇫🇷🇩🇪❤\ufe0f!": "hi 👨\u200d👩\u200d👧 👍🏽 🇫🇷 🇩🇪 ❤\ufe0f !",
    "我在北京用iPhone15。コーヒーが": "我 在 北 京 用 iPhone15 。 コ ー ヒ ー が",
    "서울에 갑니다. Việt น้ำดี": "서울에 갑니다 . Việt น้ำ ดี",
    "": "",
}


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(("text", "tokens"), CASES.items())
def test_text_is_split_alike_in_either_form(text, tokens, form):
    text, tokens = unicodedata.normalize(form, text), unicodedata.normalize(form, tokens).split()
    assert text_tokens(text) == segment(text, "text").tokens == tokens


@pytest.mark.slow
def test_no_token_holds_a_space_and_no_visible_character_is_lost():
    characters = [chr(code) for code in range(sys.maxunicode) if unicodedata.category(chr(code))[0] != "C"]
    tokens = text_tokens(" ".join(characters))
    assert " ".join(tokens).split() == tokens == [char for char in characters if not char.isspace()]


def load(tmp_path, text, **options):
    (tmp_path / "a.txt").write_text(text, encoding="utf-8")
    fields = {"text": {"type": "tokens", **options}}
    return parse({"train": str(tmp_path / "a.txt"), "valid": None, "fields": fields}, DataOptions, "test")


@pytest.mark.parametrize("split", ["text", "words", "chars"])
@pytest.mark.parametrize("normalize", ["nfc", "nfd"])
def test_offsets_point_into_the_text_as_written(tmp_path, split, normalize):
    text = "İİ cafe\u0301  é 한 Oslo"
    options = load(tmp_path, text, split=split, lower=True, normalize=normalize)
    field, train = options.fields["text"], load_splits(options, 0).train
    offsets = segment(text, split, field.clean).offsets
    assert len(offsets) == train.lengths()[0]
    assert offsets[-4 if split == "chars" else -1][0] == text.index("Oslo")


def test_a_field_has_levels_of_text_and_one_apostrophe(tmp_path):
    splits = load_splits(load(tmp_path, "It’s OK!\n[1, 2]\n", split=["text", "chars"], lower=True), 0)
    values = splits.fields["text"].values(splits.train.take([0, 1]))
    assert [list(map("".join, text)) for text in values] == [["it", "'s", "ok", "!"], list("[1,2]")]


def test_words_and_text_do_not_nest(tmp_path):
    with pytest.raises(UserError, match="Keep one"):
        load(tmp_path, "a", split=["words", "text"])
