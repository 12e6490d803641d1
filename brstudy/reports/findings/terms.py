"""The terms that a page explains, if it uses them."""

import re

from brstudy.config.labels import key_label
from brstudy.reports.findings.task_wording import task_wording
from brstudy.reports.results import StudyResults

_COMMON = {
    "Baseline": "A trivial rule that sees only the earlier labels. A learner must beat it to be "
    "worth having.",
    "Choosing part": "The samples that follow those for tuning. Their scores pick the winner, and "
    "so flatter it.",
    "Checking part": "The last samples of the stream. Neither tuning nor the choice saw them.",
    "Recall": "The share of a class's samples that were answered with that class. As an objective, "
    "it is that of the positive class, at the stated share of flags (trainer.flag_share).",
    "Cost per row": "The mean cost of the answers, at the stated costs (trainer.costs).",
    "Importance": "How much worse the winner's answers get if a column is taken from another row.",
    "Held-out": "Scored with seeds or on samples that tuning never saw.",
    "Seed": "One repetition of a run, with other random numbers.",
    "Drift": "A change, along the stream, in the rows or in how they lead to their labels.",
    "RLS": "Recursive least squares: the last layer is refitted exactly with each sample, and the "
    "others stay fixed. BR learns this way after a drift.",
    "OGD": "Online gradient descent through all layers. BR learns this way once it is stable.",
}
_BR_SYMBOLS = {
    "M": "The samples in one block of BR's stability test (model.block_size).",
    "m": "How many of the latest blocks of samples BR's stability test compares (model.n_blocks).",
    "δ": "BR's stability threshold (model.delta). BR cuts the stream into blocks of samples. It "
    "switches from RLS to OGD once the latest blocks' {block_errors} have a standard deviation of "
    "at most δ points, so a larger δ switches sooner.",
}


def terms_in(study: StudyResults, text: str) -> dict[str, str]:
    """Return the meaning of each term that the text uses."""
    wording = task_wording(study)
    terms = wording.terms | _COMMON
    if _has_br(study):
        for symbol, meaning in _BR_SYMBOLS.items():
            terms[symbol] = meaning.format(block_errors=wording.block_errors)
    return {term: meaning for term, meaning in terms.items() if is_used(term, text)}


def is_used(term: str, text: str) -> bool:
    """Tell whether a term stands in the text as a word, and not within a path or an option."""
    if len(term) == 1:
        return bool(re.search(rf"(?<![\w./'-]){term}(?![\w/']|\.\w)", text))
    return bool(re.search(rf"(?<!\w){re.escape(term)}s?(?!\w)", text, re.IGNORECASE))


def _has_br(study: StudyResults) -> bool:
    models = [trial.config["model"] for trial in study.trials if trial.config]
    is_bundled_br = any(model["_target_"].endswith(".BR") for model in models)
    return is_bundled_br or any(key_label(key) in _BR_SYMBOLS for key in study.axes)
