"""A table in each output format. No format takes a user's names for markup or formulas."""

import re
import textwrap
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

import pandas as pd
from tabulate import tabulate

from brstudy.reports.latex import latex_float
from brstudy.support.words import capital, is_formula, one_line

_LONGEST_TITLE = 60  # letters, for one that is taken from a caption


class Tone(StrEnum):
    """How a page sets a cell apart."""

    GOOD = "good"
    LEVEL = "level"
    WARNING = "bad"


@dataclass
class Table:
    name: str
    caption: str
    data: pd.DataFrame  # full precision, for the CSV file
    shown: pd.DataFrame  # text, for readers
    winners: Collection[tuple[int, str]] = ()  # cells of `shown`: a row's position, and a column
    title: str = ""  # on a page, unless the notebook gives a heading
    scope: str = ""  # it follows any title, and says which samples the scores are from
    bold: str = "The best"  # what `winners` are, as the subject of a sentence
    tones: Mapping[tuple[int, str], Tone] = field(default_factory=dict)
    n_rows: int | None = None  # how many rows there are, if `shown` may have only some

    def text(self) -> str:
        headers = [_folded(one_line(str(column))) for column in self.shown.columns]
        return tabulate(self._rows(one_line), headers, "simple", disable_numparse=True)

    def markdown(self) -> str:
        special = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")

        def clean(cell: str) -> str:
            return special.sub(r"\\\g<0>", one_line(cell))

        headers = [clean(str(column)) for column in self.shown.columns]
        return tabulate(self._rows(clean), headers, "github", disable_numparse=True)

    def latex(self) -> str:
        return latex_float(self.shown, self.full_caption, set(self.winners))

    def html(self) -> str:
        from brstudy.reports.web.parts import cells_html

        return cells_html(self)

    @property
    def heading(self) -> str:
        """The title, or else the opening words of the caption, or else the name."""
        opening = re.split(r"[.:;](?:\s|$)", self.caption)[0]
        if not 0 < len(opening) <= _LONGEST_TITLE:
            opening = capital(self.name.replace("_", " "))
        return self.title or opening

    @property
    def n_left_out(self) -> int:
        """The number of rows that only the CSV file has."""
        if self.n_rows is not None:
            return self.n_rows - len(self.shown)
        is_same_layout = list(self.shown.columns) == list(self.data.columns)
        return max(len(self.data) - len(self.shown), 0) if is_same_layout else 0

    @property
    def full_caption(self) -> str:
        """The caption for the formats that have bold type."""
        return f"{self.caption} {self.bold} is in bold." if self.winners else self.caption

    def save(self, folder: Path) -> list[Path]:
        csv, markdown, latex = (folder / f"{self.name}.{suffix}" for suffix in ("csv", "md", "tex"))
        write_csv(self.data, csv)
        markdown.write_text(f"{self.markdown()}\n", encoding="utf-8")
        latex.write_text(f"{self.latex()}\n", encoding="utf-8")
        return [csv, markdown, latex]

    def _rows(self, clean: Callable[[str], str]) -> list[list[str]]:
        return [[clean(str(cell)) for cell in row] for row in self.shown.to_numpy()]


def _folded(header: str) -> str:
    """Break a header of the form "samples: score" into lines, to save a terminal's width."""
    return textwrap.fill(header, 10, break_long_words=False) if ": " in header else header


def write_csv(table: pd.DataFrame, path: Path) -> None:
    def escape_formula(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and is_formula(cell) else cell

    texts = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(**{column: texts[column].map(escape_formula) for column in texts})
    table.rename(columns=escape_formula).to_csv(path, index=False)
