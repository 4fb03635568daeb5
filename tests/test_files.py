import errno
import gzip
import io
import os
import stat
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lodtrain.errors import UserError
from lodtrain.files import Fallback, Source, find, lock_folder, read_lines, streams, write_bytes
from lodtrain.files import lines as reading
from lodtrain.files.places import cache_home

LINES = ["café — one", "", "a\tb “two”"]
TEXT = "\n".join(LINES) + "\n"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(data, encoding=None, name="a.txt"):
    Path(name).write_bytes(data)
    return list(read_lines(*find(name), encoding))


def decode_in_chunks(monkeypatch, size):
    class Wrapper(io.TextIOWrapper):
        def readline(self, limit):
            self._CHUNK_SIZE = size
            return super().readline(limit)

    monkeypatch.setattr(reading, "io", SimpleNamespace(TextIOWrapper=Wrapper))


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


SAVED_AS = {
    "clean.txt": TEXT.encode(),
    "crlf.txt": TEXT.replace("\n", "\r\n").encode(),
    "unfinished.txt": TEXT[:-1].encode(),
    "joined.txt": b"".join(f"{line}\n".encode("utf-8-sig") for line in LINES),
    **{
        f"{it}.txt": TEXT.encode(it)
        for it in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    "packed.gz": gzip.compress(TEXT.encode("utf-16")),
    "unpacked.gz": TEXT.encode(),
    "a.zip": zipped({"a.txt": TEXT}),
    "packed-twice.zip": zipped({"a.txt.gz": gzip.compress(TEXT.encode())}),
}


@pytest.mark.parametrize("chunk", [1, 2**16])
@pytest.mark.parametrize("name", SAVED_AS)
def test_every_way_of_saving_gives_the_same_lines(name, chunk, monkeypatch):
    decode_in_chunks(monkeypatch, chunk)
    assert read(SAVED_AS[name], name=name) == LINES


@settings(
    max_examples=50, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n\ufeff"))),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(1, 9),
)
def test_any_lines_are_read_back(monkeypatch, lines, encoding, ending, chunk):
    decode_in_chunks(monkeypatch, chunk)
    monkeypatch.setattr(reading, "_PIECE_LENGTH", chunk)
    assert read("".join(line + ending for line in lines).encode(encoding)) == lines


def test_only_lf_and_crlf_end_a_line(caplog):
    line = "a\x85b\u2028c\x0cd\re\xa0"
    assert read(f"{line}\n".encode()) == [line]
    assert not caplog.messages
    assert read(b"a\rb\r") == ["a\rb"]
    assert "CR alone" in caplog.text


def test_stray_bytes_get_one_notice_and_garble_nothing(caplog):
    assert read("é\né".encode() + b" \x93\n\x81\xe9") == ["é", "é “", "\x81é"]
    (notice,) = caplog.messages
    assert notice.startswith("a.txt:2: byte 0x93")


CHINESE = "今天下午我们去图书馆借了几本关于历史的书，回来的路上开始下雨。"
JAPANESE = "きのうテレビでニュースを見てから、友だちと駅前のレストランへ行きました。"
KOREAN = "어제 저녁에 친구와 함께 시장에 가서 과일과 채소를 많이 샀습니다."
RUSSIAN = "Вчера вечером мы долго гуляли по старому городу и пили чай."
OTHER_SCRIPTS = [
    (CHINESE, "gb18030"),
    ("\n".join(f"{character} O" for character in CHINESE), "gb18030"),
    ("今天下午我們去圖書館借了幾本關於歷史的書，回來的路上開始下雨。", "big5"),
    (JAPANESE, "shift_jis"),
    (JAPANESE, "iso-2022-jp"),
    (KOREAN, "euc-kr"),
    (RUSSIAN, "cp1251"),
    (RUSSIAN, "koi8-r"),
]


@pytest.mark.parametrize(("text", "encoding"), OTHER_SCRIPTS, ids=[case[1] for case in OTHER_SCRIPTS])
def test_another_script_is_refused_until_its_encoding_is_stated(text, encoding):
    data = f"text\n{text}\n".encode(encoding)
    with pytest.raises(UserError, match=r"a\.txt:\d: (byte|this text) .* set data\.encoding"):
        read(data)
    assert read(data, encoding) == ["text", *text.split("\n")]


@pytest.mark.parametrize(
    "line",
    [
        "«\xa0Étés\xa0»\xa0: l’élève a déjà répété… à côté du théâtre.",
        "„Größe“ – süße Grüße für Jürgen",
        "määräämään päättää ——————————",
        "å£5 ÌÏ ‰Û÷so‰Û÷",
    ],
)
def test_western_text_is_not_taken_for_another_script(line):
    assert read(f"{line}\n".encode("cp1252") * 100) == [line] * 100


def test_utf_8_with_characters_cut_short_is_not_taken_for_another_script():
    lines = [CHINESE[:end].encode()[:-1] for end in range(3, len(CHINESE))]
    assert [line[:2] for line in read(b"\n".join(lines))] == [CHINESE[:2]] * len(lines)


@pytest.mark.parametrize("fallback", ["cp1252", "utf-16", "gb18030", "utf-8"])
@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_fallback_leaves_unicode_alone(saved_as, fallback):
    assert read(TEXT.encode(saved_as), Fallback(fallback)) == LINES


@pytest.mark.parametrize(("text", "encoding"), [*OTHER_SCRIPTS, ("一\n天\n下", "gb18030")])
def test_a_fallback_reads_a_whole_file_though_some_lines_pass_for_utf_8(text, encoding, caplog):
    assert read(text.encode(encoding), Fallback(encoding)) == text.split("\n")
    assert not caplog.messages


def test_a_fallback_reads_the_lines_that_are_not_utf_8(monkeypatch):
    data = "мир\nда\n".encode() + "Её дом".encode("cp1251")
    assert read(data, Fallback("cp1251")) == ["мир", "да", "Её дом"]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert list(read_lines(*find("-"), Fallback("cp1251"))) == ["мир", "да", "Её дом"]
    with pytest.raises(UserError, match=r"a\.txt:3: byte 0xe4 is not valid utf-8"):
        read(data, Fallback("utf-8"))


def test_a_stated_encoding_is_used(caplog):
    assert read("мир".encode("cp1251"), "cp1251") == ["мир"]
    assert not caplog.messages


UNREADABLE = [
    ("a.txt", b"a\n\xe9\n", "utf-8", "a.txt:2: byte 0xe9 is not valid utf-8"),
    ("a.txt", "a\nb".encode("utf-16")[:-1], None, "a.txt:2: byte 0x62 is not valid utf-16"),
    ("a.txt", b"a", "base64", "unknown encoding"),
    ("a.xlsx", zipped({"sheet": "a"}), None, "a binary file"),
    ("a.gz", gzip.compress(TEXT.encode())[:-9], None, "a.gz: the archive is damaged"),
    ("a.zip", zipped({"a": TEXT})[:-9], None, "a.zip: not a readable zip"),
    ("a.zip", zipped({"a": "one"}, zipfile.ZIP_STORED).replace(b"one", b"two"), None, "a.zip/a: .* damaged"),
    ("a.zip", zipped({"a": TEXT}, zipfile.ZIP_BZIP2), None, "other than deflate"),
    ("a.txt", b"a\n" + b"x" * 100_001 + b"\n", None, "a.txt:2: this line is longer than the limit"),
    ("a.gz", gzip.compress(b"\n" * 200_000), None, "unpacks past the limit"),
    ("a.zip", zipped({"a": b"\n" * 200_000}), None, "unpacks past the limit"),
]


@pytest.mark.parametrize(
    ("name", "data", "encoding", "message"), UNREADABLE, ids=[it[3] for it in UNREADABLE]
)
def test_what_cannot_be_read_is_refused(name, data, encoding, message, monkeypatch):
    monkeypatch.setattr(reading, "MAX_LINE_LENGTH", 100_000)
    monkeypatch.setattr(streams, "MAX_UNPACKED_BYTES", 100_000)
    with pytest.raises(UserError, match=message):
        read(data, encoding, name)


def test_a_gz_past_the_limit_is_refused_before_its_first_line(monkeypatch):
    monkeypatch.setattr(streams, "MAX_UNPACKED_BYTES", 2**21)
    Path("a.gz").write_bytes(gzip.compress(b"\n" * 2**22))
    with pytest.raises(UserError, match="unpacks past the limit"):
        next(read_lines(*find("a.gz")))


def test_a_large_archive_of_ordinary_text_is_within_the_limit(monkeypatch):
    monkeypatch.setattr(streams, "MAX_UNPACKED_BYTES", 100)
    lines = [str(n) for n in range(1000)]
    assert read(gzip.compress("\n".join(lines).encode())) == lines


def test_a_pipe_is_answered_line_by_line(monkeypatch):
    out, into = os.pipe()
    os.set_blocking(out, False)  # reading ahead then ends the stream, where it would hang the test
    with os.fdopen(out) as stdin, os.fdopen(into, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        lines = read_lines(*find("-"))
        for line in ("a", "", "é"):
            pipe.write(f"{line}\n".encode())
            assert next(lines) == line


TREE = [
    "pos/2.txt",
    "pos/1.txt",
    "neg/[1].txt",
    "neg/1.txt",
    "neg/deep/3.md",
    "pos/.DS_Store",
    "pos/Thumbs.db",
    "neg/desktop.ini",
    "__MACOSX/._a",
]


@pytest.fixture(params=["set [1]", "set [1].zip"])
def root(request):
    """The same files as a folder and as an archive."""
    if request.param.endswith(".zip"):
        Path(request.param).write_bytes(zipped({"pos/": "", **{name: name for name in TREE}}))
    else:
        for name in TREE:
            Path(request.param, name).parent.mkdir(parents=True, exist_ok=True)
            Path(request.param, name).write_text(name)
    return request.param


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", ["neg/1.txt", "neg/[1].txt", "neg/deep/3.md", "pos/1.txt", "pos/2.txt"]),
        ("pos", ["pos/1.txt", "pos/2.txt"]),
        ("pos/*", ["pos/1.txt", "pos/2.txt"]),
        ("*/1.txt", ["neg/1.txt", "pos/1.txt"]),
        ("**/*.md", ["neg/deep/3.md"]),
        ("neg/[1].txt", ["neg/[1].txt"]),
        ("pos/[1].txt", ["pos/1.txt"]),
        ("pos/.DS_Store", ["pos/.DS_Store"]),
        ("*/Thumbs.db", ["pos/Thumbs.db"]),
    ],
)
def test_find(root, pattern, expected):
    sources = find(f"{root}/{pattern}")
    assert [str(source) for source in sources] == [f"{root}/{name}" for name in expected]
    assert [line for source in sources for line in read_lines(source)] == expected


def test_finding_nothing_suggests_a_name(root):
    with pytest.raises(UserError, match=r"^c\.yaml:3: no file matches .* Did you mean '(pos/)?1\.txt'"):
        find(f"{root}/pos/1.tx", "c.yaml:3")
    with pytest.raises(UserError, match="no file matches"):
        find(f"{root}/*.txt")


def test_members_with_backslashes_lie_in_folders():
    Path("a.zip").write_bytes(zipped({"set\\pos\\": "", "set\\pos\\1.txt": "good", "set\\neg\\1.txt": "bad"}))
    assert [source.name for source in find("a.zip")] == ["a.zip/set/neg/1.txt", "a.zip/set/pos/1.txt"]
    for pattern in ("a.zip/set/pos", "a.zip/set\\pos\\1.txt"):
        assert list(read_lines(*find(pattern))) == ["good"]


def test_a_name_has_no_final_gz():
    assert Source(Path("a/b.csv.gz")).name == "a/b.csv"
    assert Source(Path("a.zip"), "b/c.tsv.GZ").name == "a.zip/b/c.tsv"


def test_a_written_file_has_the_normal_mode_and_is_written_through_a_link():
    Path("plain").touch()
    Path("link").symlink_to("a")
    write_bytes("link", b"new")
    assert Path("a").read_bytes() == b"new"
    assert stat.S_IMODE(Path("a").stat().st_mode) == stat.S_IMODE(Path("plain").stat().st_mode)


def test_a_full_disk_leaves_the_old_file_and_nothing_else(monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_bytes("a", b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(UserError, match="a: cannot be written: No space left on device"):
        write_bytes("a", b"new")
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"a": b"old"}


def test_a_second_run_is_refused_until_the_first_is_killed_inside_a_save(tmp_path):
    code = """if True:
        import os, sys
        from lodtrain.files import lock_folder, write_bytes
        os.fsync = lambda descriptor: input("saving\\n")
        with lock_folder(sys.argv[1]):
            write_bytes(sys.argv[1] + "/last", b"half")"""
    run = tmp_path / "runs/a"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, run], cwd=Path(__file__).parents[1], **pipes) as first:
        assert first.stdout.readline() == b"saving\n"
        with pytest.raises(UserError, match="another run"), lock_folder(run):
            pass
        first.kill()
        first.wait()
    assert sorted(path.name.split("-")[-1] for path in run.iterdir()) == ["lock", "partial"]
    with lock_folder(run):
        assert [path.name for path in run.iterdir()] == [".lodtrain-lock"]
    assert list(run.iterdir()) == []


def test_a_new_folder_stays_only_if_something_was_written():
    with pytest.raises(KeyError), lock_folder("a"):
        raise KeyError
    with lock_folder("b"):
        write_bytes("b/last", b"")
    assert sorted(map(str, Path().rglob("*"))) == ["b", "b/last"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other places")
def test_the_cache_follows_xdg_cache_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for value, folder in (("", ".cache"), ("near", "near"), (str(tmp_path / "far"), "far")):
        monkeypatch.setenv("XDG_CACHE_HOME", value)
        assert cache_home() == tmp_path / folder / "lodtrain"


def test_a_folder_that_cannot_be_made_is_refused_up_front():
    Path("a").touch()
    with pytest.raises(UserError, match="a/b: cannot write to this folder"), lock_folder("a/b"):
        pass
