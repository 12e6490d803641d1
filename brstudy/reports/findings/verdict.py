"""Which learner to use on one dataset, by how much it leads, and under which assumptions."""

from collections.abc import Callable

import pandas as pd

from brstudy.analysis.statistics import Interval, difference
from brstudy.config.labels import settings_label
from brstudy.evaluation.metrics import LEARNER, ROW_SPEED, Part, merit
from brstudy.evaluation.task import Metric
from brstudy.learners.base import Inputs
from brstudy.reports.findings.conditions import label_timing
from brstudy.reports.findings.leaderboards import Leaderboard
from brstudy.reports.findings.race import failed_learners, heats, race_findings
from brstudy.reports.findings.wording import (
    amount,
    difference_cell,
    difference_unit,
)
from brstudy.reports.results import RunStatus, StudyResults
from brstudy.reports.scores import scores_of
from brstudy.study.manifest import Phase, Pick, TrialEntry
from brstudy.support.words import listed

# From trials by their positions, the best first: the two that a duel is between.
DuelFinder = Callable[[dict[int, TrialEntry]], tuple[int, int] | None]


class Verdict:
    """The findings on one dataset. A subclass adds what only its kind of target allows."""

    def __init__(self, study: StudyResults, board: Leaderboard) -> None:
        self.study, self.board, self.winner = study, board, board.ranked[0]
        self.dataset = study.datasets[board.dataset]
        self.where = f" on {board.dataset}" if len(study.datasets) > 1 else ""
        # A baseline has no speed or drift response that would be worth a margin.
        self.metric = study.objective if study.objective.pooled else study.score

    def lines(self) -> list[str]:
        baselines = self.study.task.baselines
        others = [name for name in baselines if name != self.study.trials[self.winner].model]
        margins = {name: self._margin(self.winner, self.winner, name) for name in others}
        return [
            *self._verdict(),
            *self._settings(),
            f"This assumes that each label is known {label_timing(self.study, self.winner)}."
            + self._label_share()
            + self._label_age()
            + self._how_to_delay(),
            *self._why_this_one(),
            *race_findings(self.study, self.board.dataset),
            *self._runner_up(),
            *(
                f"Margin over {baselines[name]} ({name}): {self._words(margin)}."
                for name, margin in margins.items()
            ),
            *self._duel("Learning online", "refitting", _online_and_refit),
            *self._duel("Reading the history", "reading the row alone", _with_and_without_history),
            self._speed(),
            *self._saved(),
            *self.drifts(),
        ]

    def shortage(self) -> str | None:
        """Say what the quoted samples hold too little of, if they allow no verdict."""
        return None

    def lesser_use(self) -> str | None:
        """Say what a winner is good for although it does not beat the baselines, if anything."""
        return None

    def advice(self) -> list[str]:
        """Say how to act on the winner's answers."""
        return []

    def why_baselines_suffice(self) -> str:
        return "These samples do not show that the columns add to what the earlier labels say."

    def drifts(self) -> list[str]:
        return []

    def _verdict(self) -> list[str]:
        board, name = self.board, self.board.name(self.winner)
        unseen = "samples that tuning never saw"
        if board.quoted == Part.CHECK:
            n_samples = board.n_samples - board.first_quoted
            unseen = f"the last {n_samples:,} samples, which neither tuning nor the choice saw"
        if shortage := self.shortage():
            doubt = f"There is too little to judge by{self.where}: {unseen}, hold {shortage}."
            return [f"{doubt} Best is {name}, at {self._quoted_scores()}.", self._baseline_scores()]
        if self.study.trials[self.winner].reads_features:
            if self._lead(self.metric) > 0:
                verdict = f"Use {name}{self.where}: {self._quoted_scores()} on {unseen}."
                return [verdict, self._baseline_scores(), *self.advice()]
            if use := self.lesser_use():
                verdict = (
                    f"Use {name}{self.where} {use} on {unseen}. Its {self._quoted_scores()} do "
                    "not clearly beat the trivial baselines."
                )
                return [verdict, self._baseline_scores(), *self.advice()]
        doubt = f"Nothing clearly beats the trivial baselines{self.where}."
        verdict = f"{doubt} Best is {name}, at {self._quoted_scores()}."
        return [verdict, self._baseline_scores(), self.why_baselines_suffice()]

    def _quoted_scores(self) -> str:
        return self._in_words([self.study.objective, self.study.score], LEARNER)

    def _baseline_scores(self) -> str:
        best = self._best_baseline(self.metric)
        scores = self._in_words([self.metric, self.study.score], best)
        return f"The best baseline there is {best}, at {scores}."

    def _in_words(self, metrics: list[Metric], who: str) -> str:
        """Name the scores. The plain one, which everyone knows, stands beside any objective."""
        return listed(
            f"{amount(self._score(metric.name, who), metric)} {metric.title}"
            for metric in dict.fromkeys(metrics)
        )

    def _settings(self) -> list[str]:
        if self.dataset.untuned:
            return [f"The default settings were kept: {self.dataset.untuned}."]
        params = self.study.trials[self.winner].params
        return [f"Its settings: {settings_label(params, 3) or 'the defaults'}."]

    def _label_share(self) -> str:
        share = self.study.trainer(self.winner)["label_share"]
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
        return [f"Margin over the runner-up, {self.board.name(rival)}: {margin}."]

    def _why_this_one(self) -> list[str]:
        """If its score did not decide alone."""
        board, trial = self.board, self.study.trials[self.winner]
        incumbent = self.study.manifest.study.incumbent
        if trial.pick == Pick.SIMPLER:
            return [
                f"Only a learner that is clearly better on the choosing part replaces the default "
                f"{incumbent}. There, {trial.model} is level with the one that would have won, and "
                "is preferred since it needs no history."
            ]
        rival = board.ranked[1] if len(board.ranked) > 1 else None
        if trial.pick is None or rival is None or self._merit(rival) <= self._merit(self.winner):
            return []
        name = board.name(rival)
        kind = "tuned" if self.study.trials[rival].phase == Phase.TUNED else "default"
        return [
            f"The {kind} {name} scored better on the choosing part, but it was not clearly better "
            f"than the default {incumbent}, so it does not replace it."
        ]

    def _merit(self, trial: int) -> list[float]:
        return merit(self.study.trials[trial].choice_values or [], self.study.objectives)

    def _duel(self, first: str, second: str, find_duel: DuelFinder) -> list[str]:
        """The best of one kind against the best of another, as far as both came in a race."""
        study, board = self.study, self.board
        if duel := find_duel({trial: study.trials[trial] for trial in board.ranked}):
            margin, where = self._margin(*duel), ""
        else:
            finalists = [study.trials[trial].model for trial in board.ranked]
            failed = failed_learners(study, board.dataset)
            for heat in heats(study, board.dataset):
                models = dict.fromkeys([*finalists, *heat.ranked])
                positions = [heat.trials[m] for m in models if m in heat.trials and m not in failed]
                if duel := find_duel({trial: study.trials[trial] for trial in positions}):
                    one, other = (study.trials[trial].model for trial in duel)
                    margin = heat.margin(one, other, self.metric.name)
                    where = f" on samples {heat.samples}"
                    break
            else:
                return []
        outcome = "cannot be told from"
        if margin.low > 0 or margin.high < 0:
            outcome = "beats" if self._is_gain(margin) else "loses to"
        names = " against ".join(map(board.name, duel))
        return [f"{first} {outcome} {second}: {names}, {self._amount(margin)}{where}."]

    def _speed(self) -> str:
        bulk = self.board.runs(self.winner)["samples_per_second"].median()
        text = f"On one core it handles {bulk:,.0f} samples per second in bulk"
        for speed in self._kept()[ROW_SPEED].dropna():
            text += f", and {speed:,.0f} when each is predicted and learnt on its own"
        return f"{text}."

    def _kept(self) -> pd.DataFrame:
        """The run that saved the winner, if there is one."""
        runs = self.study.runs
        return runs[(runs["phase"] == Phase.MODEL) & (runs["dataset"] == self.board.dataset)]

    def _saved(self) -> list[str]:
        study, dataset, lines = self.study, self.board.dataset, []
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
        return next((t for t in self.board.ranked if is_eligible(self.study.trials[t])), None)

    def _scores(self, trial: int, metric: str, who: str = LEARNER) -> pd.DataFrame:
        return scores_of(self.study, self.board.runs(trial), metric, self.board.quoted, who)

    def _score(self, metric: str, who: str = LEARNER) -> float:
        """The winner's, or a baseline's on the same samples."""
        return float(self._scores(self.winner, metric, who)[0].mean())

    def _margin(self, own: int, rival: int, who: str = LEARNER) -> Interval:
        """Of the pooled metric, so it is the difference of the two scores in the table."""
        metric = self.metric.name
        return difference(self._scores(own, metric), self._scores(rival, metric, who)).interval()

    def _best_baseline(self, metric: Metric) -> str:
        return max(
            self.study.task.baselines, key=lambda name: metric.sign * self._score(metric.name, name)
        )

    def _lead(self, metric: Metric) -> float:
        """The least that the winner is ahead of the best trivial answer, by the interval."""
        own = self._scores(self.winner, metric.name)
        trivial = [
            self._scores(self.winner, metric.name, name) for name in self.study.task.baselines
        ]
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
    learners = {place: trial for place, trial in ranked.items() if trial.reads_features}
    refits = [place for place in learners if not ranked[place].is_online]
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
