"""A table as a LaTeX float, for `\\input`. It needs the packages booktabs and graphicx."""

import re
from collections.abc import Collection

import pandas as pd
from tabulate import tabulate

from brstudy.support.words import one_line

_ESCAPES = str.maketrans(
    {special: f"\\{special}" for special in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--"}
    | {"δ": r"$\delta$", "±": r"$\pm$", "→": r"$\to$", "≈": r"$\approx$", "★": r"$\star$"}
    | {"†": r"$\dagger$", "×": r"$\times$", "°": r"$^\circ$", "²": r"$^2$"}
)
_FLOAT = r"""\begin{table}[htbp]
\centering
\caption{%(title)s}
\smallskip
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
%(tabular)s}
\par\smallskip
\parbox{\linewidth}{\footnotesize %(legend)s}
\end{table}"""


def latex_float(shown: pd.DataFrame, caption: str, bold: Collection[tuple[int, str]]) -> str:
    """Return the table as a float, with the caption's first sentence above and the rest below."""
    rows = []
    for position, cells in enumerate(shown.to_numpy()):
        row = [
            rf"\textbf{{{_text(cell)}}}" if (position, column) in bold else _text(cell)
            for column, cell in zip(shown.columns, cells, strict=True)
        ]
        rows.append(row)
    headers = [_text(column) for column in shown.columns]
    lines = tabulate(rows, headers, "latex_raw", disable_numparse=True).splitlines()
    rules = iter([r"\toprule", r"\midrule", r"\bottomrule"])
    tabular = "\n".join(next(rules) if line == r"\hline" else line for line in lines)
    # LaTeX would read a row's leading [ or * as part of the `\\` that ends the row before.
    tabular = re.sub(r"(?m)^ *(?=[\[*])", " {}", tabular)
    title, _, legend = caption.partition(". ")
    title = _text(title).removesuffix(".") + "."
    return _FLOAT % {"title": title, "tabular": tabular, "legend": _text(legend)}


def _text(cell: object) -> str:
    return one_line(str(cell)).translate(_ESCAPES)
