"""A table in each output format. No format takes a user's names for markup or formulas."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from tabulate import tabulate

from brstudy.reports.latex import latex_float
from brstudy.support.words import is_formula, one_line


@dataclass
class Table:
    name: str
    caption: str
    data: pd.DataFrame  # full precision, for the CSV file
    shown: pd.DataFrame  # text, for readers
    winners: Collection[tuple[int, str]] = ()  # cells of `shown`: a row's position, and a column

    def text(self) -> str:
        return self._render("simple", one_line)

    def markdown(self) -> str:
        special = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")
        return self._render("github", lambda cell: special.sub(r"\\\g<0>", one_line(cell)))

    def latex(self) -> str:
        return latex_float(self.shown, self.full_caption, set(self.winners))

    def html(self) -> str:
        cells = self.shown.reset_index(drop=True).map(lambda cell: escape(str(cell)))
        for position, column in self.winners:
            cells.loc[position, column] = f"<b>{cells.loc[position, column]}</b>"
        cells = cells.rename(columns=lambda column: escape(str(column)))
        table = cells.to_html(index=False, border=0, justify="left", escape=False)
        return f'<div class="table">{table}</div>'

    @property
    def full_caption(self) -> str:
        """The caption for the formats that have bold type."""
        return f"{self.caption} The best is in bold." if self.winners else self.caption

    def save(self, folder: Path) -> list[Path]:
        csv, markdown, latex = (folder / f"{self.name}.{suffix}" for suffix in ("csv", "md", "tex"))
        write_csv(self.data, csv)
        markdown.write_text(f"{self.markdown()}\n", encoding="utf-8")
        latex.write_text(f"{self.latex()}\n", encoding="utf-8")
        return [csv, markdown, latex]

    def _render(self, style: str, clean: Callable[[str], str]) -> str:
        rows = [[clean(str(cell)) for cell in row] for row in self.shown.to_numpy()]
        headers = [clean(str(column)) for column in self.shown.columns]
        return tabulate(rows, headers, style, disable_numparse=True)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    def escape_formula(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and is_formula(cell) else cell

    texts = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(**{column: texts[column].map(escape_formula) for column in texts})
    table.rename(columns=escape_formula).to_csv(path, index=False)
