"""What every page says of itself: its files, how to repeat it, and its symbols."""

from collections.abc import Iterable
from datetime import UTC, datetime
from html import escape
from itertools import groupby
from urllib.parse import quote

from brstudy.reports.findings.task_wording import task_wording
from brstudy.reports.output.folder import BEST, CODE, RUNS, TRIALS
from brstudy.reports.results import StudyResults

_TERMS = {
    "RLS": "Recursive least squares: the last layer is refitted exactly with each sample, and the "
    "others stay fixed. BR learns this way after a drift.",
    "OGD": "Online gradient descent through all layers. BR learns this way once it is stable.",
    "M": "The samples in one block of BR's stability test (model.block_size).",
    "m": "How many of the latest blocks that test compares (model.n_blocks).",
    "δ": "BR's stability threshold (model.delta). It switches from RLS to OGD once those blocks' "
    "{block_errors} have a standard deviation of at most δ points, so a larger δ switches sooner.",
}


def links(names: dict[str, str]) -> str:
    """Return links to files beside the page, given each file's name by its title."""
    return " · ".join(
        f'<a href="{quote(name)}">{escape(title)}</a>' for title, name in names.items()
    )


def files_line(study: StudyResults, notebook: str) -> str:
    names = [
        name for name in (RUNS, TRIALS, BEST, CODE, notebook) if (study.folder / name).exists()
    ]
    return f'<nav>{links({name: name for name in names})} · <a href="#about">About</a></nav>'


def about(study: StudyResults) -> str:
    manifest = study.manifest
    ended = datetime.fromtimestamp(study.latest_end_ms / 1000, UTC)
    facts = {
        "Command": manifest.command,
        "Date": f"{ended:%Y-%m-%d %H:%M} UTC, when its last run ended",
        "Version": f"brstudy {manifest.version or '0.2 or earlier'}",
        "Seeds": _seed_ranges(study.runs["seed"]),
    }
    wording = task_wording(study)
    common = {term: text.format(block_errors=wording.block_errors) for term, text in _TERMS.items()}
    terms = _terms(wording.terms | common)
    return f'<h2 id="about">About this study</h2>{_terms(facts)}<h2>Terms</h2>{terms}'


def _terms(terms: dict[str, str] | dict[str, str | None]) -> str:
    items = (f"<dt>{term}</dt><dd>{escape(text)}</dd>" for term, text in terms.items() if text)
    return f"<dl>{''.join(items)}</dl>"


def _seed_ranges(seeds: Iterable[int]) -> str:
    """Write the seeds as ranges, such as "0 to 9, 10000"."""
    texts = []
    # Consecutive seeds all differ from their positions by the same amount.
    for _, group in groupby(enumerate(sorted(set(seeds))), lambda item: item[1] - item[0]):
        first, *rest = (seed for _, seed in group)
        texts.append(f"{first} to {rest[-1]}" if rest else str(first))
    return ", ".join(texts)
