"""A transformer in ONNX Runtime, as a function from the words of a text to a vector for each."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import NamedTuple, final

import numpy as np

from lodtrain.data.pretrained.files import CONFIG, TOKENIZER, EncoderFiles
from lodtrain.errors import UserError
from lodtrain.lod import Array, Level

_MOST_PIECES = 256  # in one run; attention's time grows with the square
_RESERVED_POSITIONS = 2  # RoBERTa's kin count from 2
_PROBE = "a"


class _Window(NamedTuple):
    """The pieces that are run together, and those among them whose vectors count."""

    pieces: list[int]
    kept: slice


@final
class Encoder:
    """Each window runs alone and on one thread, so neither a batch nor the thread count changes a bit."""

    def __init__(self, files: EncoderFiles, where: object) -> None:
        self._name, self._where = files.graph, where
        try:
            self._load(files)
        except Exception as error:  # neither library has a common base for its errors
            raise UserError(f"cannot load the encoder in {files.folder}: {error}", where) from None
        self.width = self._run(_Window(self._pieces([_PROBE])[0], slice(None))).shape[1]

    def _load(self, files: EncoderFiles) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(files.folder / TOKENIZER)).compile()
        framed, (bare,) = (
            self._tokenizer.encode(_PROBE, padding=None, truncation=None).ids,
            self._pieces([_PROBE]),
        )
        start = framed.index(bare[0])
        self._opening, self._closing = framed[:start], framed[start + len(bare) :]  # such as [CLS] and [SEP]
        config = json.loads((files.folder / CONFIG).read_bytes()) if (files.folder / CONFIG).exists() else {}
        positions = min(config.get("max_position_embeddings", _MOST_PIECES), _MOST_PIECES)
        self._room = positions - _RESERVED_POSITIONS - len(self._opening) - len(self._closing)
        if self._room < 1:
            raise ValueError(f"its {CONFIG} allows only {positions} positions")

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, 4  # its errors are raised too
        self._session = onnxruntime.InferenceSession(files.graph, settings, ["CPUExecutionProvider"])
        self._inputs = {fed.name for fed in self._session.get_inputs()}
        outputs = self._session.get_outputs()
        self._output = [
            output.name for output in outputs if len(output.shape) == 3 and output.name != "logits"
        ][:1]
        if not self._output:
            raise ValueError(
                f"it gives {', '.join(output.name for output in outputs)}, and no vector for each token. "
                "Name a model that was exported for feature extraction"
            )

    def __call__(self, texts: Sequence[Sequence[str]], threads: int) -> list[Array]:
        """A word's vector is the mean of its pieces', or zeros if the tokenizer drops it."""
        pieces = list(map(self._pieces, texts))
        windows = [list(self._windows(list(chain(*words)))) for words in pieces]
        with ThreadPoolExecutor(threads) as pool:
            results = pool.map(self._run, chain(*windows))
            return [
                self._means(list(islice(results, len(own))), Level.from_lengths(list(map(len, words))))
                for words, own in zip(pieces, windows, strict=True)
            ]

    def _pieces(self, words: Sequence[str]) -> list[list[int]]:
        """A text that spells a special token, such as [SEP], stays text."""
        return [
            self._tokenizer.encode(
                word, add_special_tokens=False, encode_special_tokens=True, padding=None, truncation=None
            ).ids
            for word in words
        ]

    def _windows(self, pieces: list[int]) -> Iterator[_Window]:
        """They overlap, so that each piece has context on both sides."""
        margin, done = self._room // 8, 0
        while done < len(pieces):
            start = max(min(done - margin, len(pieces) - self._room), 0)
            stop = start + self._room
            end = len(pieces) if stop >= len(pieces) else stop - margin
            yield _Window(pieces[start:stop], slice(done - start, end - start))
            done = end

    def _run(self, window: _Window) -> Array:
        ids = np.array([[*self._opening, *window.pieces, *self._closing]], np.int64)
        offered = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        try:
            (states,) = self._session.run(
                self._output, {name: offered[name] for name in offered.keys() & self._inputs}
            )
        except Exception as error:
            raise UserError(
                f"{self._name} failed on {ids.size} pieces of text: {error}", self._where
            ) from None
        return np.asarray(states[0, len(self._opening) :][: len(window.pieces)][window.kept], np.float32)

    def _means(self, parts: list[Array], words: Level) -> Array:
        means, filled = np.zeros((words.count, self.width), np.float32), words.lengths > 0
        if parts:
            sums = np.add.reduceat(np.concatenate(parts), words.offsets[:-1][filled])
            means[filled] = sums / words.lengths[filled, None]
        return means
