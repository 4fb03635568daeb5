"""The values of --task. Each weighs the evidence for itself, and `choice.py` compares them."""

from lodtrain.advice.init.tasks.base import Evidence, Strength, Task
from lodtrain.advice.init.tasks.classify import Classify
from lodtrain.advice.init.tasks.forecast import Forecast
from lodtrain.advice.init.tasks.language import Language
from lodtrain.advice.init.tasks.next_event import NextEvent
from lodtrain.advice.init.tasks.regress import Regress
from lodtrain.advice.init.tasks.tag import Tag
from lodtrain.advice.init.tasks.transcribe import Transcribe

# With equal evidence for one target, the earlier task wins.
TASKS: tuple[type[Task], ...] = (Tag, Classify, Regress, NextEvent, Forecast, Transcribe, Language)

__all__ = ["TASKS", "Evidence", "Strength", "Task"]
