"""A table in each output format. Users' names stay text in all of them."""

import re
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from tabulate import tabulate

_LATEX = str.maketrans(
    {"δ": r"$\delta$", "±": r"$\pm$", "→": r"$\to$", "≈": r"$\approx$", "★": r"$\star$"}
    | {"†": r"$\dagger$", "–": "--", "×": r"$\times$", "|": r"\textbar{}"}
)


@dataclass
class Table:
    name: str
    caption: str
    data: pd.DataFrame  # full precision, for the CSV file
    shown: pd.DataFrame  # text, for readers

    def text(self) -> str:
        return self._render("simple", _one_line)

    def markdown(self) -> str:
        special = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")
        return self._render("github", lambda cell: special.sub(r"\\\g<0>", _one_line(cell)))

    def latex(self) -> str:
        rendered = self._render("latex_booktabs", _one_line).translate(_LATEX)
        return re.sub(r"(?m)^ *(?=[\[*])", " {}", rendered)  # else it continues the `\\` before

    def html(self) -> str:
        table = self.shown.to_html(index=False, border=0, justify="left")
        return f'<div class="table">{table}</div><p class="caption">{escape(self.caption)}</p>'

    def save(self, folder: Path) -> list[Path]:
        paths = [folder / f"{self.name}.{suffix}" for suffix in ("csv", "md", "tex")]
        write_csv(self.data, paths[0])
        paths[1].write_text(f"{self.markdown()}\n", encoding="utf-8")
        paths[2].write_text(f"{self.latex()}\n", encoding="utf-8")
        return paths

    def _render(self, style: str, clean: Any) -> str:
        rows = [[clean(str(cell)) for cell in row] for row in self.shown.to_numpy()]
        headers = [clean(str(column)) for column in self.shown.columns]
        return tabulate(rows, headers, style, disable_numparse=True)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    def inert(cell: Any) -> Any:  # a spreadsheet would run it as a formula
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    texts = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(**{column: texts[column].map(inert) for column in texts})
    table.rename(columns=inert).to_csv(path, index=False)


def _one_line(cell: str) -> str:
    return "".join(character if character.isprintable() else " " for character in cell)
