import gzip
import hashlib
import io
import json
import logging
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pooch
import pytest

import lodtrain as lt
from lodtrain.config import parse
from lodtrain.data import DataOptions
from lodtrain.data.storage import download
from lodtrain.errors import UserError
from tests.data.helpers import REVIEWS, read

TABLE = b"text,topic\ngood film,pos\nbad film,neg\n"
ROWS = {"text": [["good", "film"], ["bad", "film"]], "topic": ["pos", "neg"]}


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        content = self.server.files.get(self.path)
        if self.path == "/moved":
            self.send_response(302)
            self.send_header("Location", "/table")
            self.end_headers()
        elif self.path == "/busy" and len(self.server.asked) < 3:
            self.send_error(503)
        elif content is None:
            self.send_error(404)
        else:
            self.send_response(200)
            if self.path.endswith(".gz"):
                self.send_header("Content-Encoding", "gzip")
            self.send_header("Content-Length", len(TABLE if self.path in ("/cut", "/stalled") else content))
            self.end_headers()
            self.wfile.write(content)
            if self.path == "/stalled":
                self.server.done.wait()

    def log_message(self, *_):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda: [it for it in (tmp_path / "cache").rglob("*") if it.is_file()]


@pytest.fixture
def server(cache, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(pooch.core, "time", SimpleNamespace(sleep=lambda seconds: None))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {"/table": TABLE, "/cut": TABLE[:9], "/stalled": TABLE[:9], "/other": b"<html>"}
        server.files["/zip"] = zipped({"set/a.csv": TABLE, "set/b.csv": TABLE, "set/notes": "read me"})
        server.asked, server.done = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.done.set()
        server.shutdown()


def remote(server, path, content=TABLE, **more):
    url = f"http://127.0.0.1:{server.server_port}{path}"
    return {"url": url, "sha256": hashlib.sha256(content).hexdigest(), **more}


def section(files, **more):
    fields = {name: {"type": kind} for name, kind in REVIEWS.items()}
    return {"download": files, "train": next(iter(files)), "valid": None, "fields": fields, **more}


def options(files, **more):
    return parse(section(files, **more), DataOptions, "config.yaml")


@pytest.mark.parametrize("path", ["/table", "/moved"])
def test_a_file_is_fetched_once(server, cache, path):
    files = {"deep/a.csv": remote(server, path)}
    assert read(options(files)) == read(options(files)) == ROWS
    assert server.asked.count("/table") == 1
    assert [it.read_bytes() for it in cache()] == [TABLE]


def test_a_damaged_file_is_fetched_again(server, cache):
    files = {"a.csv": remote(server, "/table")}
    read(options(files))
    cache()[0].write_bytes(TABLE[:-4])
    assert read(options(files)) == ROWS


def test_files_of_one_name_do_not_replace_each_other(server, cache):
    server.files["/longer"] = longer = TABLE + b"fine,pos\n"
    read(options({"a.csv": remote(server, "/table")}))
    read(options({"a.csv": remote(server, "/longer", longer)}))
    assert sorted(it.read_bytes() for it in cache()) == [TABLE, longer]


def test_members_share_one_download(server, cache):
    files = {name: remote(server, "/zip", member=f"set/{name}") for name in ("a.csv", "b.csv")}
    assert read(options(files)) == ROWS
    assert server.asked == ["/zip"]
    assert sorted(it.name for it in cache()) == ["a.csv", "b.csv"]


@pytest.mark.parametrize(
    ("path", "member", "cause"),
    [
        ("/absent", None, "the server answered 404"),
        ("/cut", None, f"the connection closed after 9 of {len(TABLE)} bytes"),
        ("/stalled", None, "the server was silent for 0.2 seconds"),
        ("/other", None, "what arrived has SHA-256 " + hashlib.sha256(b"<html>").hexdigest()),
        ("/other", "set/a.csv", "it is not a readable zip archive"),
        ("/zip", "set/notes", "what arrived has SHA-256"),
        ("x/table", None, "the address is not valid"),
    ],
)
def test_a_failure_names_its_cause_and_leaves_no_file(server, cache, monkeypatch, path, member, cause):
    if path == "/stalled":
        monkeypatch.setattr(download, "_TIMEOUT_SECONDS", 0.2)
        monkeypatch.setattr(download, "_RETRIES", 0)
    with pytest.raises(UserError, match=f"download.a.csv: cannot download http.*{cause}.*data.root"):
        read(options({"a.csv": remote(server, path, member=member)}))
    assert not cache()


def test_only_a_failure_that_may_pass_is_tried_again(server):
    server.files["/busy"] = TABLE
    assert read(options({"a.csv": remote(server, "/busy")})) == ROWS
    for path in ("/absent", "/cut"):
        with pytest.raises(UserError, match="cannot download"):
            read(options({"b.csv": remote(server, path)}))
    assert server.asked == ["/busy"] * 3 + ["/absent"] + ["/cut"] * 3


def test_a_gz_stays_packed_though_the_server_calls_it_an_encoding(server):
    server.files["/a.gz"] = packed = gzip.compress(TABLE)
    assert read(options({"a.csv.gz": remote(server, "/a.gz", packed)})) == ROWS


def test_a_misspelled_member_gets_a_hint(server):
    with pytest.raises(UserError, match=r"no such member\. Did you mean 'set/notes'"):
        read(options({"a.csv": remote(server, "/zip", member="set/note")}))


def test_an_unusable_cache_is_explained(server, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(UserError, match=r"cannot make the cache folder.*XDG_CACHE_HOME"):
        read(options({"a.csv": remote(server, "/table")}))


def test_a_terminal_gets_a_bar(server, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "lodtrain")
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    terminal.isatty = lambda: True
    read(options({"a.csv": remote(server, "/table")}))
    assert "0%|" in terminal.getvalue()


def test_root_is_compared_but_never_written(server, cache, tmp_path, caplog):
    local = options({"a.csv": remote(server, "/table")}, root=str(tmp_path))
    with pytest.raises(UserError, match="no file matches"):
        read(local)
    (tmp_path / "a.csv").write_bytes(TABLE)
    assert read(local) == ROWS
    assert "differs" not in caplog.text
    (tmp_path / "a.csv").write_bytes(TABLE + b"fine,pos\n")
    assert len(read(local)["topic"]) == 3
    assert "a.csv differs from the file that data.download names" in caplog.text
    assert not server.asked
    assert not cache()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("../a.csv", {}, "a path below root"),
        ("/a.csv", {}, "a path below root"),
        ("a.csv", {"url": "a.csv"}, "starts with https://"),
        ("a.csv", {"sha256": "abc"}, "64 digits"),
    ],
)
def test_a_wrong_entry_is_refused(server, name, change, message):
    with pytest.raises(UserError, match=message):
        options({name: remote(server, "/table") | change})


def test_a_checkpoint_never_downloads(server, cache, tmp_path):
    model = {
        "embed": {"type": "embedding", "input": "text", "size": 2},
        "pool": {"type": "sequence_pool", "pool_type": "max"},
        "out": {"type": "classifier", "target": "topic"},
    }
    data = section({"a.csv": remote(server, "/table")}, test="a.csv")
    (tmp_path / "c.yaml").write_text(json.dumps({"data": data, "model": model, "train": {"epochs": 1}}))
    lt.train(tmp_path / "c.yaml", output=tmp_path / "run")
    trained = lt.load(tmp_path / "run")
    assert trained.evaluate()["examples"] == 2

    cache()[0].unlink()
    trained = lt.load(tmp_path / "run")
    assert trained.predict(["good film"])[0]["out"]["label"] in ROWS["topic"]
    with pytest.raises(UserError, match="no file matches"):
        trained.evaluate()
    assert server.asked == ["/table"]

    lt.train(tmp_path / "run" / "config.yaml", output=tmp_path / "again")
    assert server.asked == ["/table"] * 2
