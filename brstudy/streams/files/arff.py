"""Reads ARFF with liac-arff, after rewriting what Weka allows and that library does not."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import arff

from brstudy.errors import UserError
from brstudy.streams.files.header import CHUNK_CELLS
from brstudy.streams.files.joining import column_of, joined
from brstudy.streams.files.lines import bounded_lines
from brstudy.tabular.raw import RawTable, check_size

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*" """.strip()
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^\s,{{}}%]+")
_PLAIN_ROW = re.compile(r"""[^\s%{'"]+""")


def read_arff(text: IO[str]) -> RawTable:
    chunks: list[list[Any]] = []
    rows: list[Any] = []
    n_rows = 0
    try:
        content = arff.load(_rewritten(text), return_type=arff.DENSE_GEN)
        attributes = content["attributes"]
        while True:
            for row in islice(content["data"], CHUNK_CELLS // len(attributes) + 1):
                rows.append(row)
                n_rows += 1
            check_size(n_rows, len(attributes))
            if not rows:
                break
            chunks.append([column_of(values) for values in zip(*rows, strict=True)])
            rows = []
    except arff.ArffException as error:
        where = f" (data row {n_rows + 1:,})" if error.line < 0 else ""
        reason = str(error).replace(" -1", "")
        raise UserError(f"It is not valid ARFF: {reason}{where}") from None
    return RawTable(
        names=[name for name, _ in attributes],
        columns=[joined([chunk[i] for chunk in chunks]) for i in range(len(attributes))],
        place=lambda row: f"data row {row + 1:,}",
        default_target=len(attributes) - 1,
        categorical={i for i, (_, kind) in enumerate(attributes) if isinstance(kind, list)},
    )


def _rewritten(text: IO[str]) -> Iterator[str]:
    """Yield the lines in the form that liac-arff accepts."""
    in_data = False
    for number, line in enumerate(bounded_lines(text), 1):
        line = line.strip()
        if in_data and _PLAIN_ROW.fullmatch(line):
            yield line.removesuffix(",")  # MOA ends its rows with a comma
            continue
        tokens = [token for token in _TOKEN.findall(line) if not token.startswith("%")]
        keyword = tokens[0].lower() if tokens else ""
        if in_data:
            yield _row(tokens)
        elif keyword == "@attribute":
            yield _attribute(tokens, number)
        else:
            in_data = keyword == "@data"
            yield "@relation table" if keyword == "@relation" else " ".join(tokens)


def _attribute(tokens: list[str], number: int) -> str:
    if len(tokens) < 3:
        raise UserError(f"It is not valid ARFF: the attribute in line {number:,} has no type.")
    _, name, kind, *rest = tokens
    if kind == "{":
        kind = "{" + ",".join(token for token in rest if token != "}") + "}"
    elif kind.lower() == "relational":
        raise UserError(f"The attribute {name} is relational: it holds tables, not values.")
    elif kind.lower() == "date":
        kind = "string"
    elif kind.lower() == "integer":  # to Weka, another word for numeric
        kind = "numeric"
    return f"@attribute {name} {kind}"


def _row(tokens: list[str]) -> str:
    if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
        tokens = tokens[:-3]  # the row's weight
    if tokens[:1] != ["{"]:
        return ",".join(tokens)
    entries = tokens[1:-1]
    indexed = zip(entries[::2], entries[1::2], strict=False)
    return "{" + ",".join(f"{index} {value}" for index, value in indexed) + "}"
