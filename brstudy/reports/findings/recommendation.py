"""The answer of `+study=choose`: which learner, by how much, and under which assumptions."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd

from brstudy.analysis.statistics import Interval, difference, interval
from brstudy.config.labels import settings_label
from brstudy.evaluation.metrics import BASELINES, LEARNER, METRICS, ROW_SPEED, Metric, Part, merit
from brstudy.learners.base import Inputs
from brstudy.reports.findings.conditions import label_timing
from brstudy.reports.findings.decisions import threshold_advice
from brstudy.reports.findings.drift_causes import drift_findings
from brstudy.reports.findings.race import failed_learners, heats, race_findings
from brstudy.reports.findings.standings import Contest, contests
from brstudy.reports.findings.wording import (
    amount,
    difference_cell,
    difference_unit,
    interval_cell,
    number,
)
from brstudy.reports.results import RunStatus, StudyResults
from brstudy.reports.scores import scores_of
from brstudy.reports.tables import Table
from brstudy.study.manifest import Phase, Pick, TrialEntry
from brstudy.support.words import listed

LEAST_RANKING_LEAD = 0.02  # in AUC; it is a second test, so it must be passed with room to spare
FEWEST_OF_A_CLASS = 10  # with fewer, an interval does not show how much a score owes to each
# From trials by their positions, the best first: the two that a duel is between.
PairFinder = Callable[[dict[int, TrialEntry]], tuple[int, int] | None]
_BASELINE_WORDS = dict(
    zip(
        BASELINES,
        ("repeating the last label", "the most frequent label", "the earlier labels alone"),
        strict=True,
    )
)


@lru_cache(maxsize=1)
def standings_table(study: StudyResults) -> Table:
    metric, rows = study.objective.name, []
    for contest in contests(study):
        for position in contest.ranked:
            trial, runs = study.trials[position], contest.runs(position)
            found = interval(scores_of(study, runs, metric, contest.quoted))
            rows.append(
                {
                    "dataset": trial.dataset,
                    "learner": contest.name(position),
                    "choice": trial.choice_values and trial.choice_values[0],
                    **dict(zip(["mean", "ci_low", "ci_high", "n_seeds"], found, strict=True)),
                    "accuracy": scores_of(study, runs, "accuracy", contest.quoted)[0].mean(),
                    "samples_per_second": runs["samples_per_second"].median(),
                    "settings": settings_label(trial.params, 3),
                }
            )
    data = pd.DataFrame(rows)
    is_checked = any(contest.quoted == Part.CHECK for contest in contests(study))
    shown = data[["dataset", "learner"] if len(study.datasets) > 1 else ["learner"]].copy()
    if is_checked:
        shown["choosing part"] = [number(value, metric) for value in data["choice"]]
    shown["checking part" if is_checked else METRICS[metric].title] = [
        interval_cell(row.mean, row.ci_high, metric) for row in data.itertuples()
    ]
    if metric != "accuracy":
        shown["accuracy %"] = data["accuracy"].map(number)
    shown["samples/s"] = [
        number(speed, "samples_per_second") for speed in data["samples_per_second"]
    ]
    shown["settings"] = data["settings"].replace("", "default")
    caption = (
        f"{METRICS[metric].title.capitalize()} on samples that tuning never saw ± its 95% interval."
    )
    if is_checked:
        caption += (
            " Their earlier part chose the winner and the order. The later part played no role in "
            "that, so its scores are not flattered."
        )
    if study.objective.sign < 0:
        caption += f" A lower {study.objective.title} is better."
    if is_checked and metric != "accuracy":
        caption += " The accuracy is that of the later part."
    winners = data.drop_duplicates("dataset").index
    return Table("standings", caption, data, shown, [(row, "learner") for row in winners])


@lru_cache(maxsize=1)
def recommendation(study: StudyResults) -> list[str]:
    lines = []
    for contest in contests(study):
        lines += _Recommendation(study, contest).lines()
    return lines


class _Recommendation:
    def __init__(self, study: StudyResults, contest: Contest) -> None:
        self.study, self.contest, self.winner = study, contest, contest.ranked[0]
        self.dataset = study.datasets[contest.dataset]
        self.where = f" on {contest.dataset}" if len(study.datasets) > 1 else ""
        # A baseline has no speed or drift response that would be worth a margin.
        self.metric = study.objective if study.objective.pooled else METRICS["accuracy"]

    def lines(self) -> list[str]:
        others = [name for name in BASELINES if name != self.study.trials[self.winner].model]
        margins = {name: self._margin(self.winner, self.winner, name) for name in others}
        return [
            *self._verdict(),
            *self._settings(),
            f"This assumes that each label is known {label_timing(self.study, self.winner)}."
            + self._label_share()
            + self._label_age()
            + self._how_to_delay(),
            *self._why_this_one(),
            *race_findings(self.study, self.contest.dataset),
            *self._runner_up(),
            *(
                f"Margin over {_BASELINE_WORDS[name]} ({name}): {self._words(margin)}."
                for name, margin in margins.items()
            ),
            *self._duel("Learning online", "refitting", _online_and_refit),
            *self._duel("Reading the history", "reading the row alone", _with_and_without_history),
            self._speed(),
            *self._saved(),
            *drift_findings(self.contest),
        ]

    def _verdict(self) -> list[str]:
        contest, name = self.contest, self.contest.name(self.winner)
        unseen = "samples that tuning never saw"
        if contest.quoted == Part.CHECK:
            n_samples = contest.n_samples - contest.first_quoted
            unseen = f"the last {n_samples:,} samples, which neither tuning nor the choice saw"
        if scarce := self._scarce_class():
            doubt = f"There is too little to judge by{self.where}: {unseen}, hold {scarce}."
            return [f"{doubt} Best is {name}, at {self._quoted_scores()}.", self._baseline_scores()]
        reads_columns = self.study.trials[self.winner].inputs != Inputs.LABELS
        if reads_columns and self._lead(self.metric) > 0:
            verdict = f"Use {name}{self.where}: {self._quoted_scores()} on {unseen}."
            return [verdict, self._baseline_scores(), *threshold_advice(contest)]
        if reads_columns and self._ranks_well():
            verdict = (
                f"Use {name}{self.where} to rank rows: an AUC of {self._score('roc_auc'):.2f} on "
                f"{unseen}. Its {self._quoted_scores()} do not clearly beat the trivial baselines."
            )
            return [verdict, self._baseline_scores(), *threshold_advice(contest)]
        doubt = f"Nothing clearly beats the trivial baselines{self.where}."
        verdict = f"{doubt} Best is {name}, at {self._quoted_scores()}."
        return [verdict, self._baseline_scores(), self._why_baselines_suffice()]

    def _scarce_class(self) -> str | None:
        """The second largest class, in words, if even that has too few of the quoted samples."""
        counts = self.contest.class_counts
        second = int(np.argsort(-counts, kind="stable")[1])
        if counts[second] >= FEWEST_OF_A_CLASS:
            return None
        how_many = f"only {counts[second]}" if counts[second] else "none"
        return f"{how_many} of '{self.contest.facts.class_name(second)}'"

    def _ranks_well(self) -> bool:
        """The AUC weighs all classes alike, so a few samples of one could carry it."""
        counts = self.contest.class_counts
        if counts[counts > 0].min() < FEWEST_OF_A_CLASS:
            return False
        return self._lead(METRICS["roc_auc"]) > LEAST_RANKING_LEAD

    def _quoted_scores(self) -> str:
        return self._in_words([self.study.objective, METRICS["accuracy"]], LEARNER)

    def _baseline_scores(self) -> str:
        best = self._best_baseline(self.metric)
        scores = self._in_words([self.metric, METRICS["accuracy"]], best)
        return f"The best baseline there is {best}, at {scores}."

    def _in_words(self, metrics: list[Metric], who: str) -> str:
        """Accuracy, which everyone knows, is named beside any other objective."""
        return listed(
            f"{amount(self._score(metric.name, who), metric)} {metric.title}"
            for metric in dict.fromkeys(metrics)
        )

    def _why_baselines_suffice(self) -> str:
        repeating, usual = (self._score("accuracy", name) for name in ("no_change", "majority"))
        if 1 - repeating < (1 - usual) / 3:
            return (
                f"The label seldom changes: {repeating:.1%} of these samples have the newest "
                "known one. If labels come later in service, say so, and the columns may matter."
            )
        return "These samples do not show that the columns add to what the earlier labels say."

    def _settings(self) -> list[str]:
        if self.dataset.untuned:
            return [f"The default settings were kept: {self.dataset.untuned}."]
        params = self.study.trials[self.winner].params
        return [f"Its settings: {settings_label(params, 3) or 'the defaults'}."]

    def _label_share(self) -> str:
        share = self.study.trainer(self.winner).get("label_share", 1)
        return f" Only {100 * share:g}% of the labels were given." if share < 1 else ""

    def _label_age(self) -> str:
        age = self.dataset.label_age
        if age in (None, "1 sample"):
            return ""
        return f" The newest label that a row can use is then typically {age} old."

    def _how_to_delay(self) -> str:
        config = self.study.trials[self.winner].config
        assert config
        if config["trainer"]["label_delay"] or config["dataset"].get("label_time") is not None:
            return ""
        return " If yours come later, set dataset.label_time or trainer.label_delay."

    def _runner_up(self) -> list[str]:
        model = self.study.trials[self.winner].model
        rival = self._best(lambda trial: trial.model != model)
        if rival is None:
            return []
        margin = self._words(self._margin(self.winner, rival))
        return [f"Margin over the runner-up, {self.contest.name(rival)}: {margin}."]

    def _why_this_one(self) -> list[str]:
        """If its score did not decide alone."""
        contest, trial = self.contest, self.study.trials[self.winner]
        incumbent = self.study.manifest.study.incumbent
        if trial.pick == Pick.SIMPLER:
            return [
                f"Only a learner that is clearly better on the choosing part replaces the default "
                f"{incumbent}. There, {trial.model} is level with the one that would have won, and "
                "is preferred since it needs no history."
            ]
        rival = contest.ranked[1] if len(contest.ranked) > 1 else None
        if trial.pick is None or rival is None or self._merit(rival) <= self._merit(self.winner):
            return []
        name = contest.name(rival)
        kind = "tuned" if self.study.trials[rival].phase == Phase.TUNED else "default"
        return [
            f"The {kind} {name} scored better on the choosing part, but it was not clearly better "
            f"than the default {incumbent}, so it does not replace it."
        ]

    def _merit(self, trial: int) -> list[float]:
        return merit(self.study.trials[trial].choice_values or [], self.study.objectives)

    def _duel(self, first: str, second: str, pair_of: PairFinder) -> list[str]:
        """The best of one kind against the best of another, as far as both came in a race."""
        study, contest = self.study, self.contest
        if pair := pair_of({trial: study.trials[trial] for trial in contest.ranked}):
            margin, where = self._margin(*pair), ""
        else:
            finalists = [study.trials[trial].model for trial in contest.ranked]
            failed = failed_learners(study, contest.dataset)
            for heat in heats(study, contest.dataset):
                models = dict.fromkeys([*finalists, *heat.ranked])
                positions = [heat.trials[m] for m in models if m in heat.trials and m not in failed]
                if pair := pair_of({trial: study.trials[trial] for trial in positions}):
                    one, other = (study.trials[trial].model for trial in pair)
                    margin = heat.margin(one, other, self.metric.name)
                    where = f" on samples {heat.samples}"
                    break
            else:
                return []
        outcome = "cannot be told from"
        if margin.low > 0 or margin.high < 0:
            outcome = "beats" if self._is_gain(margin) else "loses to"
        names = " against ".join(map(contest.name, pair))
        return [f"{first} {outcome} {second}: {names}, {self._amount(margin)}{where}."]

    def _speed(self) -> str:
        bulk = self.contest.runs(self.winner)["samples_per_second"].median()
        text = f"On one core it handles {bulk:,.0f} samples per second in bulk"
        for speed in self._kept()[ROW_SPEED].dropna():
            text += f", and {speed:,.0f} when each is predicted and learnt on its own"
        return f"{text}."

    def _kept(self) -> pd.DataFrame:
        """The run that saved the winner, if there is one."""
        runs = self.study.runs
        return runs[(runs["phase"] == Phase.MODEL) & (runs["dataset"] == self.contest.dataset)]

    def _saved(self) -> list[str]:
        study, dataset, lines = self.study, self.contest.dataset, []
        for run in self._kept().itertuples():
            if run.status != RunStatus.FINISHED:  # the caveats say why
                continue
            folder = study.model_folder(dataset).relative_to(study.directory).as_posix()
            n_learnt = run.n_samples if pd.isna(run.n_learnt) else run.n_learnt
            learnt = (
                f"all {n_learnt:,}"
                if n_learnt == run.n_samples
                else f"{n_learnt:,} of the {run.n_samples:,}"
            )
            lines.append(f"{run.model} has learnt {learnt} samples, and is saved in {folder}.")
        return lines

    def _best(self, is_eligible: Callable[[TrialEntry], bool]) -> int | None:
        return next((t for t in self.contest.ranked if is_eligible(self.study.trials[t])), None)

    def _scores(self, trial: int, metric: str, who: str = LEARNER) -> pd.DataFrame:
        return scores_of(self.study, self.contest.runs(trial), metric, self.contest.quoted, who)

    def _score(self, metric: str, who: str = LEARNER) -> float:
        """The winner's, or a baseline's on the same samples."""
        return float(self._scores(self.winner, metric, who)[0].mean())

    def _margin(self, own: int, rival: int, who: str = LEARNER) -> Interval:
        """Of the pooled metric, so it is the difference of the two scores in the table."""
        metric = self.metric.name
        return difference(self._scores(own, metric), self._scores(rival, metric, who)).interval()

    def _best_baseline(self, metric: Metric) -> str:
        return max(BASELINES, key=lambda name: metric.sign * self._score(metric.name, name))

    def _lead(self, metric: Metric) -> float:
        """The least that the winner is ahead of the best trivial answer, by the interval."""
        own = self._scores(self.winner, metric.name)
        trivial = [self._scores(self.winner, metric.name, name) for name in BASELINES]
        if metric.chance is not None:
            trivial.append(pd.DataFrame(metric.chance, own.index, own.columns))
        best = max(trivial, key=lambda scores: metric.sign * scores[0].mean())
        margin = difference(own, best).interval()
        return margin.low if metric.sign > 0 else -margin.high

    def _is_gain(self, margin: Interval) -> bool:
        return margin.low > 0 if self.metric.sign > 0 else margin.high < 0

    def _amount(self, margin: Interval) -> str:
        return f"{difference_cell(margin, self.metric.name)} {difference_unit(self.metric)}"

    def _words(self, margin: Interval) -> str:
        if not (margin.low > 0 or margin.high < 0):
            return f"{self._amount(margin)}, which is within noise"
        if self._is_gain(margin):
            return self._amount(margin)
        return f"{self._amount(margin)}, so the winner is clearly behind on these samples"


def _learner(trial: TrialEntry) -> str:
    return trial.config["model"]["_target_"] if trial.config else ""


def _online_and_refit(ranked: dict[int, TrialEntry]) -> tuple[int, int] | None:
    learners = {place: trial for place, trial in ranked.items() if trial.inputs != Inputs.LABELS}
    refits = [place for place in learners if _learner(ranked[place]).endswith(".refit.Refit")]
    online = [place for place in learners if place not in refits]
    return (online[0], refits[0]) if online and refits else None


def _with_and_without_history(ranked: dict[int, TrialEntry]) -> tuple[int, int] | None:
    """Within one learner, or the difference could be the learners' own."""
    for place, trial in ranked.items():
        for other_place, other in ranked.items():
            is_pair = (trial.inputs, other.inputs) == (Inputs.HISTORY, Inputs.ROW)
            if is_pair and _learner(trial) == _learner(other):
                return place, other_place
    return None
