"""Fills the templates. They escape every value that is not marked as HTML."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from brstudy.reports.output.earlier_page import FOLDER_MARK

_FOLDER = Path(__file__).parent


def render(template: str, **values: Any) -> Markup:
    return Markup(_TEMPLATES.get_template(template).render(values))


def asset(name: str) -> Markup:
    """Return a style sheet or a script, to be inlined."""
    return Markup((_FOLDER / name).read_text("utf-8"))


def _with_path_to(text: str, file: str) -> Markup:
    """Escape a text, and mark its path to this file of the report as one that can move."""
    before, found, after = text.rpartition(f"/{file}")
    if not (file and found):
        return escape(text)
    return escape(f"{before}/") + Markup(FOLDER_MARK) + f"{file}{after}"


_TEMPLATES = Environment(
    loader=FileSystemLoader(_FOLDER / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["with_path_to"] = _with_path_to
