from pathlib import Path

import pytest

from lodtrain.advice.init import Flags, init
from lodtrain.training import load_config


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Writes files, runs init on `data` or the first of them, and loads the result."""
    monkeypatch.chdir(tmp_path)

    def run(files, data=None, **flags):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content.encode())
        init(data or next(iter(files)), Path("c.yaml"), Flags(**flags), overwrite=True)
        return load_config("c.yaml", ["device=cpu"])

    return run
