"""What a notebook uses to show its results, and to save them beside the report."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from brstudy.reports.earlier import earlier_results, number_of_working_folder
from brstudy.reports.findings.answer import Answer
from brstudy.reports.output.folder import remember_outputs
from brstudy.reports.output.summary import answer_from
from brstudy.reports.results import RunStatus, load_study
from brstudy.reports.tables import Table, write_csv
from brstudy.reports.web import parts
from brstudy.support.words import capital

if TYPE_CHECKING:
    from brstudy.reports.figures.style import Plot


class Page:
    """The page on which a notebook shows the results of one study.

    While a report is being built, it opens the study of that report, whatever `name` says. With
    `earlier=N`, or in a notebook that runs in the study's `earlier/N`, it opens those results.
    """

    def __init__(self, name: str, earlier: int | None = None) -> None:
        self._is_by_hand = "BRSTUDY_REPORT_STUDY" not in os.environ
        name = os.environ.get("BRSTUDY_REPORT_STUDY", name)
        self.study = load_study(name, os.environ.get("BRSTUDY_REPORT_DIRECTORY"))
        if self._is_by_hand and (number := number_of_working_folder(self.study) or earlier):
            self.study = earlier_results(self.study, number)
        if shared := os.environ.get("BRSTUDY_REPORT_SHARED"):
            self.study.shared_folder = Path(shared)
        self.study.folder.mkdir(parents=True, exist_ok=True)
        self.score = capital(self.study.score.title)  # for headings

    def lead(self, findings: Sequence[str]) -> None:
        """Show the findings as the study's answer. The first is its headline."""
        self.answers([answer_from(self.study, findings)])

    def answers(self, answers: Sequence[Answer]) -> None:
        """Show the study's name and its answers, with any leaks and gaps as warnings."""
        self._add(parts.answers_html(self.study, answers or [Answer.from_findings([])]))

    def notes(self) -> None:
        """Show how the user's files were understood."""
        lines = [line for dataset in self.study.datasets.values() for line in dataset.notes]
        if lines:
            self._add(parts.notes_html(lines))

    def table(self, table: Table | None, heading: str = "", scope: str = "") -> None:
        """Show a table and save its files. A heading or a scope takes the place of its own."""
        if table:
            table = replace(table, title=heading or table.title, scope=scope or table.scope)
            paths = table.save(self.study.folder)
            csv, markdown, latex = paths
            remember_outputs(self.study.folder, paths)
            files = {"CSV": csv.name, "LaTeX": latex.name, "Markdown": markdown.name}
            self._add(parts.table_html(table, files))

    def figure(self, plot: "Plot | None", heading: str = "") -> None:
        """Show a figure and save its files. Without a heading, it belongs to the section above."""
        if not plot:
            return
        folder = self.study.folder
        files = {"PDF": f"{plot.name}.pdf"}
        plot.figure.savefig(folder / files["PDF"])
        if plot.data is not None:
            files["CSV"] = f"{plot.name}_figure.csv"
            write_csv(plot.data, folder / files["CSV"])
        remember_outputs(folder, [folder / name for name in files.values()])
        caption = plot.caption
        if (self.study.runs["status"] == RunStatus.FAILED).any():
            caption += " Failed runs are left out, so a mean may rest on fewer seeds, or be absent."
        self._add(parts.figure_html(plot, heading, caption, files))

    def _add(self, part: str) -> None:
        _show(str(parts.styled(part) if self._is_by_hand else part))


def _show(html: str) -> None:
    from IPython.display import display

    display({"text/html": html}, raw=True)
