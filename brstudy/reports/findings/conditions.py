"""The conditions under which a table's scores were taken."""

from functools import lru_cache

import pandas as pd

from brstudy.learners.base import Inputs
from brstudy.reports.findings.answer import Caution
from brstudy.reports.results import StudyResults, finished
from brstudy.study.manifest import Phase
from brstudy.study.selection import finalists
from brstudy.support.words import capital, counted, listed

UNTUNED = "°"
_TUNED = (Phase.TUNED, Phase.SHARED)


def unequal_conditions(study: StudyResults, by: str = "learner") -> list[str]:
    """Say how the learners' inputs or tuning differed. The column `by` holds their names."""
    learners = study.compared.drop_duplicates(["dataset", by])
    trials = [(getattr(row, by), study.trials[row.trial]) for row in learners.itertuples()]
    lines: list[str] = []
    readers = {
        inputs: dict.fromkeys(name for name, trial in trials if trial.inputs == inputs)
        for inputs in (Inputs.HISTORY, Inputs.ROW)
    }
    if all(readers.values()):
        text = (
            f"The inputs differ: {listed(readers[Inputs.HISTORY])} read earlier rows and labels "
            f"beside the row, and {listed(readers[Inputs.ROW])} only the row."
        )
        lines.append(Caution(text))
    rivals = [(name, trial) for name, trial in trials if trial.reads_features]
    tuned = dict.fromkeys(name for name, trial in rivals if trial.phase in _TUNED)
    untuned = dict.fromkeys(name for name, trial in rivals if trial.phase not in _TUNED)
    if tuned and untuned:
        lines.append(Caution(f"Only some were tuned: {listed(tuned)}, but not {listed(untuned)}."))
    return lines


@lru_cache(maxsize=1)
def untuned_trials(study: StudyResults) -> set[int]:
    """Return the trials that represent a learner by its defaults where others were tuned."""
    tuned_on = {trial.dataset for trial in study.trials if trial.phase == Phase.TUNED}
    untuned = set()
    for position in finalists(study.trials):
        trial = study.trials[position]
        if trial.phase == Phase.DEFAULT and trial.dataset in tuned_on and trial.reads_features:
            untuned.add(position)
    return untuned


def untuned_mark(study: StudyResults, trial: int) -> str:
    return f" {UNTUNED}" if trial in untuned_trials(study) else ""


def tuning_legend(study: StudyResults) -> str:
    """Say how the learners were tuned, with a leading space so as to follow a sentence."""
    numbers = [trial.number or 0 for trial in study.trials if trial.phase == Phase.TUNING]
    if not numbers:
        return ""
    trials = counted(max(numbers) + 1, "trial")
    scope = "for all streams together" if study.manifest.study.shared else "per stream"
    legend = f" Learners ran on held-out data, with the best of up to {trials} {scope}."
    if untuned_trials(study):
        legend += f" {UNTUNED} was not tuned, and has its defaults."
    return legend


def is_checked(study: StudyResults) -> bool:
    """Tell whether the study keeps its last samples apart, to check a winner on them."""
    return any(study.trainer(trial)["check_from"] for trial in study.final["trial"].unique())


def reported_samples(study: StudyResults) -> str:
    """Name the samples that score a winner, in words that can follow a title."""
    return "on the checking part" if is_checked(study) else "on the scored samples"


def whole_scope(study: StudyResults) -> str:
    """Return a table's `scope` if it has all scored samples, where others have only a part."""
    return "on the choosing and checking parts together" if is_checked(study) else ""


def decision_legend(study: StudyResults) -> str:
    """Say what a stated decision does to the plain score, with a leading space."""
    if not study.task.target.decision:
        return ""
    title = study.score.title
    return (
        f" {capital(title)} here scores the answers that follow the stated decision, which does "
        f"not aim at the best {title}."
    )


def scored_rows(study: StudyResults) -> str:
    """Say which samples of each dataset were scored, and under any decision which answers."""
    by_text: dict[str, dict[str, None]] = {}
    for row in study.final.drop_duplicates("trial").itertuples():
        trainer = study.trainer(row.trial)
        first = trainer["score_from"]
        n = study.stream(row.trial).n_samples
        text = f"samples {first + 1:,} to {n:,}" if first else "all samples"
        if not first and trainer["max_samples"] == n:
            text = f"the first {n:,} samples"
        share = trainer["label_share"]
        if share < 1 and "trainer.label_share" not in study.varied_axes:
            text += f" (with {100 * share:g}% of the labels given)"
        if not trainer["score_pending"]:
            text += " (less those whose labels had not come by the end, which curves do not count)"
        by_text.setdefault(text, {})[row.dataset] = None
    if len(by_text) == 1:
        return f"Scored: {next(iter(by_text))}{_blind_rows(study)}.{decision_legend(study)}"
    texts = "; ".join(f"{text} of {listed(on)}" for text, on in by_text.items())
    return f"Scored: {texts}{_blind_rows(study)}.{decision_legend(study)}"


@lru_cache(maxsize=1)
def _blind_rows(study: StudyResults) -> str:
    """Name the samples that would be scored if any label had come before them."""
    alike = {}  # one run stands for all whose labels come at the same times
    for run in finished(study.final).itertuples():
        trainer = study.trainer(run.trial)
        seed = run.seed if trainer["label_share"] < 1 else None
        alike[study.trials[run.trial].stream, repr(trainer), seed] = run
    counts = {
        study.first_scored(run) - study.first_in_trace(run.trial, "score_from")
        for run in alike.values()
    }
    if not any(counts):
        return ""
    which = "those" if len(counts) > 1 else f"the {counted(max(counts), 'sample')}"
    return f", except {which} predicted before any label had come"


def label_timing(study: StudyResults, trial: int) -> str:
    """Return the words that complete the sentence "each label is known ..."."""
    config = study.trials[trial].config
    assert config
    delay = config["trainer"]["label_delay"]
    column = config["dataset"].get("label_time")
    if config["dataset"].get("served"):
        own = "" if column is None else f"at its time in '{column}', and a served one "
        return f"{own}as late as in the service"
    if column is not None:
        return f"at its time in '{column}'"
    if isinstance(delay, str):
        return f"{delay} after its row"
    if delay:
        return f"{counted(delay, 'sample')} after its own"
    if study.stream(trial).simultaneous:
        return "before the first row of a later time"
    return "before the next row"


def interval_method(study: StudyResults, runs: pd.DataFrame) -> str:
    if any(study.stream(trial).recorded for trial in runs["trial"].unique()):
        return "over the seeds and, on a recorded stream, over its stretches"
    return "over the seeds"
