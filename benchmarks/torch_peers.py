"""The tests' plain torch network, for `plain_study.py`."""

import tests_path  # noqa: F401
from torch_loops import MLP

__all__ = ["MLP"]
