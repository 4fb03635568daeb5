"""No code outside backends/ asks what it runs on."""

import ast
from pathlib import Path

import pytest

import lodtrain

PACKAGE = Path(lodtrain.__file__).parent
INSIDE = ("lodtrain.backends.cuda", "lodtrain.backends.cpu", "lodtrain.backends.driver", "cupy")


def asks(node):
    if isinstance(node, ast.Attribute):
        owner = ast.unparse(node.value)
        return node.attr == "ctypes" or (node.attr == "device" and not owner.endswith(("config", "options")))
    if isinstance(node, ast.Compare):
        sides = [ast.unparse(side) for side in (node.left, *node.comparators)]
        return any(side.endswith(("xp", ".kernels")) or "'cpu'" in side or "'cuda" in side for side in sides)
    if isinstance(node, ast.Import):
        return any(alias.name.startswith(INSIDE) for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        return any(f"{node.module}.{alias.name}".startswith(INSIDE) for alias in node.names)
    return False


def questions(source):
    return [f"{node.lineno}: {ast.unparse(node)}" for node in ast.walk(ast.parse(source)) if asks(node)]


def test_no_code_outside_backends_asks_for_the_device():
    files = [path for path in PACKAGE.rglob("*.py") if not path.is_relative_to(PACKAGE / "backends")]
    sources = {path: path.read_text(encoding="utf-8") for path in files}
    assert sources
    assert [f"{path}:{found}" for path, source in sources.items() for found in questions(source)] == []


@pytest.mark.parametrize(
    "source",
    [
        "context.backend.device.startswith('cuda')",
        "config.device != 'cpu'",
        "backend.xp is np",
        "'native' in backend.kernels",
        "buffer.ctypes.data",
        "import cupy",
        "from lodtrain.backends import cuda",
        "from lodtrain.backends.cpu import Cpu",
    ],
)
def test_each_way_of_asking_is_seen(source):
    assert questions(source)
