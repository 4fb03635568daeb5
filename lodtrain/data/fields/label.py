"""The `label` field: one class an example."""

from __future__ import annotations

from lodtrain.data.cells import as_text, normalized
from lodtrain.data.example import Example
from lodtrain.data.fields.symbols import SymbolCollector, SymbolOptions


class Label(SymbolOptions, type="label"):
    """One class."""

    stratifies = True

    def collector(self, name: str, width: int | None) -> SymbolCollector:
        return _LabelCollector(name, self.columns(name), levels=0)


class _LabelCollector(SymbolCollector):
    def add(self, example: Example) -> None:
        label = normalized(as_text(self._constant(example, self.columns[0])).strip())
        if not label:
            raise ValueError("the label is empty. Fill it in, or remove the example")
        self.extend_classes([label], example)
