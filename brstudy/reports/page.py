"""What a notebook uses to show its results, and to save them beside the report."""

import base64
import io
import os
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from brstudy.reports.findings.leaks import leak_warnings
from brstudy.reports.findings.overview import caveats
from brstudy.reports.output.about import links
from brstudy.reports.output.folder import remember_outputs
from brstudy.reports.results import RunStatus, load_study
from brstudy.reports.tables import Table, write_csv
from brstudy.support.words import capital

if TYPE_CHECKING:
    from brstudy.reports.figures.style import Plot

_LEAST_PIXELS_PER_INCH = 72


class Page:
    """The page on which a notebook shows the results of one study.

    While a report is being built, it opens the study of that report, whatever `name` says.
    """

    def __init__(self, name: str) -> None:
        name = os.environ.get("BRSTUDY_REPORT_STUDY", name)
        self.study = load_study(name, os.environ.get("BRSTUDY_REPORT_DIRECTORY"))
        if shared := os.environ.get("BRSTUDY_REPORT_SHARED"):
            self.study.shared_folder = Path(shared)
        self.study.folder.mkdir(parents=True, exist_ok=True)
        self.score = capital(self.study.score.title)  # for headings

    def lead(self, findings: Sequence[str]) -> None:
        """Show the study's name, its leak warnings and findings, and its caveats."""
        first, *rest = [*leak_warnings(self.study), *findings] or ["No results yet."]
        items = "".join(f"<li>{escape(line)}</li>" for line in rest)
        gaps = "".join(f'<p class="gap">{escape(line)}</p>' for line in caveats(self.study))
        title = f"<h1>{escape(self.study.name)}</h1>"
        _show(f'{title}<p class="lead">{escape(first)}</p><ul>{items}</ul>{gaps}')

    def notes(self) -> None:
        """Show how the user's files were understood."""
        lines = [line for dataset in self.study.datasets.values() for line in dataset.notes]
        if lines:
            _show("<pre>" + escape("\n".join(lines)) + "</pre>")

    def table(self, table: Table | None, heading: str = "") -> None:
        if table:
            paths = table.save(self.study.folder)
            csv, markdown, latex = paths
            remember_outputs(self.study.folder, paths)
            files = {"CSV": csv, "LaTeX": latex, "Markdown": markdown}
            _show(_heading(heading) + table.html() + _caption(table.full_caption, files))

    def figure(self, plot: "Plot | None", heading: str = "") -> None:
        if plot:
            files = {"PDF": self.study.folder / f"{plot.name}.pdf"}
            plot.figure.savefig(files["PDF"])
            png = io.BytesIO()
            plot.figure.savefig(png, format="png", dpi=110)
            if plot.data is not None:
                files["CSV"] = self.study.folder / f"{plot.name}_figure.csv"
                write_csv(plot.data, files["CSV"])
            remember_outputs(self.study.folder, list(files.values()))
            source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
            # On a phone it scrolls sideways, as shrinking it further would blur its text.
            style = f"min-width: {_LEAST_PIXELS_PER_INCH * plot.figure.get_figwidth():.0f}px"
            image = f'<img src="{source}" alt="{escape(plot.caption)}" style="{style}">'
            figure = f'<div class="figure">{image}</div>'
            has_failures = (self.study.runs["status"] == RunStatus.FAILED).any()
            gaps = " Failed runs are left out, so a mean may rest on fewer seeds, or be absent."
            caption = plot.caption + gaps if has_failures else plot.caption
            _show(_heading(heading) + figure + _caption(caption, files))


def _caption(text: str, files: dict[str, Path]) -> str:
    names = {title: path.name for title, path in files.items()}
    return f'<p class="caption">{escape(text)} {links(names)}</p>'


def _heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>" if text else ""


def _show(html: str) -> None:
    from IPython.display import display

    display({"text/html": html}, raw=True)
