"""The part of a config that a trained model needs."""

from __future__ import annotations

from lodtrain.config.plugins import WithPlugins
from lodtrain.data import DataOptions
from lodtrain.errors import raise_together, suggest
from lodtrain.model.build.block import LayerOptions
from lodtrain.model.build.names import name_errors
from lodtrain.model.heads import HeadOptions
from lodtrain.options import Count, Size, option


class ModelConfig(WithPlugins):
    """A config without its `train` section."""

    seed: Count = option(
        "Decides initial parameters, shuffling and dropout; also the splits, unless data.split_seed is set.",
        default=1,
    )
    device: str = option("auto, cpu, cuda or cuda:N.", default="auto")
    threads: Size | None = option("Default: OMP_NUM_THREADS, or the usable cores.", default=None)
    data: DataOptions = option("Where the examples are, and how they become fields.")
    model: dict[str, LayerOptions] = option("The layers, by name.")

    @property
    def heads(self) -> dict[str, HeadOptions]:
        return {name: layer for name, layer in self.model.items() if isinstance(layer, HeadOptions)}

    def check(self) -> None:
        fields = self.data.fields
        errors = list(name_errors(self.model, fields))
        if not self.heads:
            message = "no layer has a target. End with a head, as in out: {type: classifier, target: label}"
            errors.append(self.error(message, "model"))
        elif not any(head.weight for head in self.heads.values()):
            errors.append(self.error("every head has the weight 0, so nothing would be learned", "model"))
        for head in self.heads.values():
            if head.target not in fields:
                message = f"there is no field {head.target!r}. {suggest(head.target, fields)}"
                errors.append(head.error(message, "target"))
            if self.data.stream and not head.learns_from_stream:
                errors.append(head.error("a stream can train only a language_model. Remove data.stream"))
        raise_together(errors)
