"""The default settings of ABR, which its adapters share."""

from typing import Final

LR: Final = 0.01
STACK_LR: Final = 0.1
DEPTH: Final = 2
WIDTH: Final = 192
HISTORY: Final = True
