"""Keeps the modules that one test writes from reaching the next."""

import sys
from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def forgetting_imports(directory):
    """Afterwards, restore `sys.path` and forget the modules that came from the directory."""
    try:
        with patch.object(sys, "path", list(sys.path)):
            yield
    finally:
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(directory)):
                del sys.modules[name]
