"""The page around a notebook's outputs: its contents, its links, and how the study was made."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from html import unescape
from itertools import groupby

from markupsafe import Markup

from brstudy.reports.findings.learner_names import learner_names
from brstudy.reports.findings.terms import is_used, terms_in
from brstudy.reports.output.folder import BEST, CODE, RUNS, TRIALS
from brstudy.reports.results import StudyResults
from brstudy.reports.web.markup import asset, render
from brstudy.tracking.stores import team_uri
from brstudy.tracking.ui import runs_address


def page_html(study: StudyResults, outputs: str, notebook: str) -> str:
    """Return the whole page. `outputs` is HTML, and `notebook` the name of the user's copy."""
    text = _text_of(outputs)
    learners = {
        name: meaning
        for name, meaning in learner_names(study).items()
        if name in study.models or _is_named(name, text)
    }
    files = [
        name for name in (RUNS, TRIALS, BEST, CODE, notebook) if (study.folder / name).exists()
    ]
    address = runs_address(study.experiment, study.directory)
    needs_ui = not team_uri(study.directory)
    about = render(
        "about.html",
        learners=learners,
        terms=terms_in(study, text),
        facts=_facts(study),
        address=address,
        needs_ui=needs_ui,
    )
    body, contents = _with_anchors(f"{outputs}\n{about}")
    return render(
        "page.html",
        name=study.name,
        body=Markup(body),
        contents=contents,
        files=files,
        address=address,
        needs_ui=needs_ui,
        styles=[asset("page.css"), asset("parts.css")],
        scripts=[asset("tables.js"), asset("page.js")],
    )


def _is_named(baseline: str, text: str) -> bool:
    """Tell whether the text has the name, which headers spell with a hyphen or a space."""
    return any(is_used(baseline.replace("_", joint), text) for joint in "_- ")


def _text_of(html: str) -> str:
    return unescape(re.sub(r"<[^>]*>", " ", html))


def _with_anchors(body: str) -> tuple[str, dict[str, str]]:
    """Give each heading an id. Return the body, and the headings' texts by their ids."""
    contents: dict[str, str] = {}

    def with_anchor(heading: re.Match[str]) -> str:
        title = " ".join(_text_of(heading[1].partition(" <small>")[0]).split())
        anchor = "-".join(re.findall(r"[a-z0-9]+", title.lower())) or "section"
        while anchor in contents:
            anchor += "-2"
        contents[anchor] = title
        return f'<h2 id="{anchor}">{heading[1]}</h2>'

    return re.sub(r"<h2>(.*?)</h2>", with_anchor, body, flags=re.DOTALL), contents


def _facts(study: StudyResults) -> dict[str, str | None]:
    manifest = study.manifest
    ended = datetime.fromtimestamp(study.latest_end_ms / 1000, UTC)
    return {
        "Command": manifest.command,
        "Date": f"{ended:%Y-%m-%d %H:%M} UTC, when its last run ended",
        "Version": f"brstudy {manifest.version or '0.2 or earlier'}",
        "Seeds": _seed_ranges(study.runs["seed"]),
    }


def _seed_ranges(seeds: Iterable[int]) -> str:
    """Write the seeds as ranges, such as "0 to 9, 10000"."""
    texts = []
    # Consecutive seeds all differ from their positions by the same amount.
    for _, group in groupby(enumerate(sorted(set(seeds))), lambda item: item[1] - item[0]):
        first, *rest = (seed for _, seed in group)
        texts.append(f"{first} to {rest[-1]}" if rest else str(first))
    return ", ".join(texts)
