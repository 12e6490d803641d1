"""The parts of a page as HTML: the answer, a table, a figure and the notes."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from brstudy.reports.findings.answer import Answer, Caution
from brstudy.reports.findings.leaks import leak_warnings
from brstudy.reports.findings.learner_names import learner_names
from brstudy.reports.findings.overview import caveats
from brstudy.reports.findings.wording import NONE
from brstudy.reports.results import StudyResults
from brstudy.reports.tables import Table
from brstudy.reports.web.markup import asset, render

if TYPE_CHECKING:
    from brstudy.reports.figures.style import Plot

# A sentence with one of these explains a table's marks or says what is missing, so is not folded.
_NEEDED = re.compile(r"[★≈†°]|^\* |^Only the first|^Failed runs")
_NUMBER = re.compile(r"[-+]?[\d,.]+(e-?\d+)?%?")
_LONGEST_CELL, _LONGEST_HEADER = 32, 15  # letters; longer ones may wrap


class Caption(NamedTuple):
    in_view: str
    fine_print: str
    files: dict[str, str]  # each file's name, by its title


class Header(NamedTuple):
    above: str  # of a name such as "checking part: RMSE", the words that qualify it
    text: str
    kind: str


class Cell(NamedTuple):
    text: str
    is_bold: bool
    tone: str
    kind: str


def answers_html(study: StudyResults, answers: Sequence[Answer]) -> str:
    leaks = leak_warnings(study, answers)
    doubts = [isinstance(each.headline, Caution) or each.dataset in leaks for each in answers]
    return render(
        "answer.html",
        name=study.name,
        first_leaks=leaks.pop(None, []),
        leaks=leaks,
        answers=answers,
        doubts=doubts,
        gaps=caveats(study),
        learners=learner_names(study),
    )


def table_html(table: Table, files: dict[str, str]) -> str:
    return render(
        "table.html",
        title=table.heading,
        scope=table.scope,
        cells=cells_html(table),
        n_shown=len(table.shown),
        n_left_out=table.n_left_out,
        caption=_caption(table.full_caption, files),
    )


def cells_html(table: Table) -> str:
    headers, columns = [], []
    winners = set(table.winners)
    for name, values in table.shown.items():
        texts = [str(value) for value in values]
        kind = _kind_of_column(texts)
        headers.append(_header(str(name), kind))
        cells = [
            Cell(text, (row, name) in winners, table.tones.get((row, str(name)), ""), kind)
            for row, text in enumerate(texts)
        ]
        columns.append(cells)
    rows = zip(*columns, strict=True)
    return render("cells.html", title=table.heading, headers=headers, rows=rows)


def figure_html(plot: "Plot", heading: str, caption: str, files: dict[str, str]) -> str:
    from brstudy.reports.figures.pictures import pictures_of

    pictures = pictures_of(plot.figure)
    return render(
        "figure.html",
        heading=heading,
        keys=pictures.keys,
        panels=pictures.panels,
        has_shades=plot.has_shades,
        caption=_caption(caption, files),
    )


def notes_html(lines: Sequence[str]) -> str:
    return render("notes.html", lines=lines)


def styled(part: str) -> str:
    """Return a part with its own style sheet, for Jupyter, which has no page around it."""
    return render("styled.html", part=part, style=asset("parts.css"))


def _header(name: str, kind: str) -> Header:
    above, colon, text = name.rpartition(": ")
    if len(text) > _LONGEST_HEADER:
        kind = f"{kind} long".strip()
    return Header(f"{above}{colon.strip()}", text, kind)


def _kind_of_column(texts: list[str]) -> str:
    if all(text == NONE or _NUMBER.fullmatch(text) for text in texts):
        return "number"
    return "prose" if max(map(len, texts)) > _LONGEST_CELL else ""


def _caption(text: str, files: dict[str, str]) -> Caption:
    first, *others = re.split(r"(?<=\.) +(?=[^a-z])", text)
    needed = [sentence for sentence in others if _NEEDED.search(sentence)]
    fine_print = [sentence for sentence in others if sentence not in needed]
    return Caption(" ".join([first, *needed]), " ".join(fine_print), files)
