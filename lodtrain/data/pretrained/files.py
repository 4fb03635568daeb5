"""An encoder's files, in a folder or on the Hugging Face hub."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from lodtrain.errors import UserError, log

TOKENIZER, CONFIG = "tokenizer.json", "config.json"
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_WEIGHTS = "_data"  # a large graph keeps them beside it, under its own name and this
_EXAMPLE = "Xenova/all-MiniLM-L6-v2"


class EncoderFiles(NamedTuple):
    """`revision` is the hub's commit, or None for a folder of the user's."""

    folder: Path
    graph: Path
    revision: str | None

    def sha256(self) -> str:
        """Of all that shapes the vectors."""
        digest = hashlib.sha256()
        weights = self.graph.with_name(self.graph.name + _WEIGHTS)
        for path in filter(Path.exists, (self.graph, weights, self.folder / TOKENIZER, self.folder / CONFIG)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


def require_libraries(where: object) -> None:
    if missing := [name for name in ("huggingface_hub", "onnxruntime", "tokenizers") if not find_spec(name)]:
        message = f"a pretrained field needs {', '.join(missing)}: pip install 'lodtrain[pretrained]'"
        raise UserError(message, where)


def in_folder(candidates: Iterable[Path], where: object) -> EncoderFiles | None:
    """Those of the first candidate that exists."""
    folder = next(filter(Path.is_dir, candidates), None)
    return _checked(folder, None, str(folder), where) if folder else None


def from_hub(name: str, revision: str | None, where: object) -> EncoderFiles:
    """A commit that the hub's cache holds needs no network."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.utils.tqdm import disable_progress_bars

    wanted = [TOKENIZER, CONFIG, *_GRAPHS, *(graph + _WEIGHTS for graph in _GRAPHS)]
    try:
        if not try_to_load_from_cache(name, TOKENIZER, revision=revision):
            log.info(f"Fetching {name} from the Hugging Face hub.")
        with disable_progress_bars():  # they would show at each prediction, also with nothing to fetch
            folder = Path(snapshot_download(name, revision=revision, allow_patterns=wanted))
    except Exception as error:  # the hub's, its HTTP client's or the disk's
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{name!r} is no folder, and the Hugging Face hub did not give it"
            f"{f' at revision {revision}' if revision else ''}: {cause}\n"
            "Check the name and the network, or download the encoder into a folder of that name.",
            where,
        ) from None
    return _checked(folder, folder.name, name, where)


def _checked(folder: Path, revision: str | None, name: str, where: object) -> EncoderFiles:
    graph = next(filter(Path.is_file, map(folder.joinpath, _GRAPHS)), None)
    if graph is None or not (folder / TOKENIZER).is_file():
        lacking = TOKENIZER if graph else " or ".join(_GRAPHS)
        raise UserError(f"{name} has no {lacking}. Name an encoder in ONNX, such as {_EXAMPLE}", where)
    return EncoderFiles(folder, graph, revision)
