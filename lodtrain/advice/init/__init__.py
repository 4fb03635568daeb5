"""`lodtrain init`: a config from a data file.

source → sample (columns, layout) → each task's evidence → choice → inputs and fields → models
"""

from lodtrain.advice.init.config import init
from lodtrain.advice.init.flags import Flags

__all__ = ["Flags", "init"]
