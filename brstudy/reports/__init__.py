"""Turns stored results into findings, tables and figures, and puts them on a page.

A notebook takes its modules from here: `from brstudy.reports import comparison, curve_figures`.
"""

from importlib import import_module
from types import ModuleType

# Loaded on first use: the plotting libraries take seconds.
_FOR_NOTEBOOKS = {
    "classes": "findings.classes",
    "columns": "findings.columns",
    "comparison": "findings.comparison",
    "decisions": "findings.decisions",
    "drift_response": "findings.drift_response",
    "entities": "findings.entities",
    "errors": "findings.errors",
    "gains": "findings.gains",
    "grid_tests": "findings.grid_tests",
    "importance": "findings.importance",
    "overview": "findings.overview",
    "race": "findings.race",
    "recommendation": "findings.recommendation",
    "search": "findings.search",
    "sensitivity": "findings.sensitivity",
    "shared": "findings.shared",
    "choice_figures": "figures.choice",
    "column_figures": "figures.columns",
    "comparison_figures": "figures.comparison",
    "curve_figures": "figures.curves",
    "error_figures": "figures.errors",
    "search_figures": "figures.search",
    "series_figures": "figures.series",
    "settings_figures": "figures.settings",
}


def __getattr__(name: str) -> ModuleType:
    if name not in _FOR_NOTEBOOKS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{_FOR_NOTEBOOKS[name]}")
