"""The default settings of BR, which `RLSOnly`, `OGDOnly` and the adapters share."""

from typing import Final

DELTA: Final = 4.0
LR: Final = 0.001
BLOCK_SIZE: Final = 100  # the paper's M
N_BLOCKS: Final = 5  # the paper's m
DEPTH: Final = 5
WIDTH: Final = 256
RIDGE: Final = 10.0
FORGETTING: Final = 1.0
DETECTOR: Final = "hddm_a"
STABILITY: Final = "std"
CALIBRATE: Final = False
ENGINE: Final = "numba"
DEVICE: Final = "cpu"
