"""Which learner to use on one dataset, by how much it leads, and under which assumptions."""

from collections.abc import Callable
from functools import cached_property

import pandas as pd

from brstudy.analysis.statistics import Interval, difference
from brstudy.config.labels import settings_label
from brstudy.evaluation.metrics import LEARNER, ROW_SPEED, Part
from brstudy.evaluation.task import Metric
from brstudy.learners.base import Inputs
from brstudy.reports.findings.answer import METHOD, Answer, Caution, Step
from brstudy.reports.findings.columns import column_changes, column_summary
from brstudy.reports.findings.conditions import label_timing
from brstudy.reports.findings.drift_causes import drift_findings
from brstudy.reports.findings.gains import constant_rules, gain_findings, rule_findings
from brstudy.reports.findings.leaderboards import Leaderboard
from brstudy.reports.findings.next_steps import SAVE_STEP, latex_step, model_steps
from brstudy.reports.findings.race import failed_learners, heats, race_findings
from brstudy.reports.findings.rivalry import against_winner
from brstudy.reports.findings.task_wording import baseline_methods
from brstudy.reports.findings.ties import behind_warnings, choice_merit, tie_findings
from brstudy.reports.findings.wording import amount, margin_in_words
from brstudy.reports.results import RunStatus, StudyResults
from brstudy.study.manifest import Phase, Pick, TrialEntry
from brstudy.support.words import listed

# It takes trials by their positions, the best first, and returns the positions of two to compare.
RivalFinder = Callable[[dict[int, TrialEntry]], tuple[int, int] | None]


class Verdict:
    """The findings on one dataset. A subclass adds what only its kind of target allows."""

    def __init__(self, study: StudyResults, board: Leaderboard) -> None:
        self.study = study
        self.board = board
        self.winner = board.ranked[0]
        self.baselines = baseline_methods(board.facts.task)
        self.dataset = study.datasets[board.dataset]
        self.where = f" on {board.dataset}" if len(study.datasets) > 1 else ""
        # A baseline has no speed or drift response that would be worth a margin.
        self.metric = study.objective if study.objective.pooled else study.score

    def answer(self) -> Answer:
        """Put the findings in their places. Any `Caution` among them becomes a warning."""
        board = self.board
        headline, *size = self._verdict()
        answer = Answer(
            headline, winner=self.study.trials[self.winner].model, dataset=board.dataset
        )
        answer.size = answer.without_warnings([*size, *self._which_twin(), *column_summary(board)])
        if not self.shortage():
            # A poor baseline's wide interval says nothing against a clear lead over the best.
            answer.ties = tie_findings(board, with_baselines=not self.beats_baselines)
            answer.warnings += behind_warnings(board, with_reason=not answer.ties)
        answer.steps = model_steps(self.study, board.dataset) or self._steps_without_a_model()
        if self.is_recommended:
            answer.advice = answer.without_warnings(self.advice())
        elif model_steps(self.study, board.dataset):
            answer.advice = ["These samples do not show that the saved model is worth serving."]
        answer.advice += answer.without_warnings(rule_findings(board))
        for title, findings in self.folds().items():
            answer.fold(title, findings)
        return answer

    def folds(self) -> dict[str, list[str]]:
        """Return the findings that a page folds away, by the title of each fold."""
        return {
            "The model": [*self.details(), *self._settings(), self._speed(), *self._learnt()],
            "Margins": [
                *self._runner_up(),
                *self.baseline_margins(),
                *self._compare_kinds("Learning online", "refitting", _online_and_refit),
                *self._compare_kinds(
                    "Reading the history", "reading the row alone", _with_and_without_history
                ),
            ],
            "Columns over time": column_changes(self.board),
            "Drifts": drift_findings(self.board),
            METHOD: [
                self._label_assumptions(),
                *self.why_this_one(),
                *race_findings(self.study, self.board.dataset),
            ],
        }

    @cached_property
    def beats_baselines(self) -> bool:
        return self.study.trials[self.winner].reads_features and self.least_lead(self.metric) > 0

    @cached_property
    def is_recommended(self) -> bool:
        """Whether the headline says to use the winner, be it only for a lesser use."""
        if self.shortage() or not self.study.trials[self.winner].reads_features:
            return False
        return self.beats_baselines or self.lesser_use() is not None

    def shortage(self) -> str | None:
        """Say what the reported samples hold too little of, if they allow no verdict."""
        return None

    def obstacle(self) -> list[str]:
        """Say why the reported samples could show no lead over the baselines, if that is so."""
        return []

    def lesser_use(self) -> str | None:
        """Say what a winner is good for although it does not beat the baselines, if anything."""
        return None

    def advice(self) -> list[str]:
        """Say how to act on a recommended winner's answers. It stands beside the next steps."""
        return []

    def why_baselines_suffice(self) -> str:
        if not self.board.facts.n_features:
            return "With no columns, a learner has only the earlier labels and any clock."
        return "These samples do not show that the columns add to what the earlier labels say."

    def details(self) -> list[str]:
        """Say more of the winner's scores, whether or not it beats the baselines."""
        return []

    def baseline_margins(self) -> list[str]:
        model = self.study.trials[self.winner].model
        return [
            f"Margin over {words} ({name}): {self.margin_over(name)}."
            for name, words in self.baselines.items()
            if name != model
        ]

    def margin_over(self, baseline: str) -> str:
        return self._margin_in_words(self._margin(self.winner, self.winner, baseline))

    def mean_score(self, metric: str, who: str = LEARNER) -> float:
        """Return the winner's score on the reported samples, or a baseline's on the same."""
        return float(self.board.scores(self.winner, metric, who)[0].mean())

    def least_lead(self, metric: Metric) -> float:
        """Return the winner's lead over the best trivial answer, at its interval's worse end."""
        own = self.board.scores(self.winner, metric.name)
        trivial = [self.board.scores(self.winner, metric.name, name) for name in self.baselines]
        trivial += constant_rules(self.board, metric).values()
        if metric.chance is not None:
            trivial.append(pd.DataFrame(metric.chance, own.index, own.columns))
        best = max(trivial, key=lambda scores: metric.sign * scores[0].mean())
        margin = difference(own, best).interval()
        return margin.low if metric.sign > 0 else -margin.high

    def _verdict(self) -> list[str]:
        """Return the headline, and then the sentences that give its size."""
        board = self.board
        name = board.name(self.winner)
        is_learner = self.study.trials[self.winner].reads_features
        unseen = "samples that tuning never saw"
        if board.reported_part == Part.CHECK:
            n_samples = board.n_samples - board.first_reported
            unseen = f"the last {n_samples:,} samples, which neither tuning nor the choice saw"
        if shortage := self.shortage():
            doubt = f"There is too little to judge by{self.where}: {shortage} among {unseen}."
            best = f"The choice fell on {name}, at {self.reported_scores()}."
            return [Caution(doubt), best, self._baseline_scores()]
        if self.beats_baselines:
            verdict = f"Use {name}{self.where}: {self.reported_scores()} on {unseen}."
            return [verdict, *self._against_the_trivial()]
        if self.is_recommended:
            verb = "do" if " and " in self.reported_scores() else "does"
            verdict = (
                f"Use {name}{self.where} {self.lesser_use()} on {unseen}. Its "
                f"{self.reported_scores()} {verb} not clearly beat the trivial baselines."
            )
            return [verdict, *self._against_the_trivial()]
        if is_learner and (obstacle := self.obstacle()):
            return [Caution(obstacle[0]), *obstacle[1:], self._baseline_scores()]
        best = "The choice fell on"
        if is_learner and not self._is_outscored():
            best = "The best learner is"
        doubt = f"Nothing clearly beats the trivial baselines{self.where}."
        return [
            Caution(f"{doubt} {best} {name}, at {self.reported_scores()}."),
            *self._against_the_trivial(),
            self.why_baselines_suffice(),
        ]

    def _against_the_trivial(self) -> list[str]:
        """Give the margin over the best baseline, and the gain of any stated decision."""
        gain = gain_findings(self.board)
        if gain and self._is_picked_by_decision:
            return gain
        return [self._baseline_scores(), *self.lead_over_baseline(), *gain]

    @property
    def _is_picked_by_decision(self) -> bool:
        return self.metric.name in (each.name for each in self.study.task.stated_metrics)

    def lead_over_baseline(self) -> list[str]:
        best = self.best_baseline(self.metric)
        if best == self.study.trials[self.winner].model:
            return []
        return [f"Margin over that baseline, {self.baselines[best]}: {self.margin_over(best)}."]

    def reported_scores(self) -> str:
        return self._scores_in_words([self.study.objective, self.study.score], LEARNER)

    def _baseline_scores(self) -> str:
        best = self.best_baseline(self.metric)
        scores = self._scores_in_words([self.metric, self.study.score], best)
        return f"The best baseline there is {best}, at {scores}."

    def _scores_in_words(self, metrics: list[Metric], who: str) -> str:
        """Name the scores. The plain one, which everyone knows, stands beside any objective.

        It does not beside a stated decision, which gives some of it up on purpose.
        """
        if self._is_picked_by_decision:
            metrics = metrics[:1]
        return listed(
            f"{amount(self.mean_score(each.name, who), each, self._size(each))} {each.title}"
            for each in dict.fromkeys(metrics)
        )

    def _steps_without_a_model(self) -> list[Step]:
        if self.study.manifest.study.save_model:  # the caveats say why there is none
            return [latex_step(self.study, "standings")]
        return [SAVE_STEP]

    def _is_outscored(self) -> bool:
        """Tell whether another learner has a better reported score, however narrowly."""
        board, sign = self.board, self.study.objective.sign
        rivals = [trial for trial in board.ranked[1:] if self.study.trials[trial].reads_features]
        return any(sign * against_winner(board, trial).margin.mean > 0 for trial in rivals)

    def _which_twin(self) -> list[str]:
        """Say which is meant, if the winner is ranked both tuned and with its defaults."""
        name = self.board.name(self.winner)
        if self.board.label(self.winner) == name:
            return []
        params = self.study.trials[self.winner].params
        settings = f"the tuned {settings_label(params, 3)}" if params else "its default settings"
        return [f"This is {name} with {settings}."]

    def _settings(self) -> list[str]:
        if self.dataset.untuned:
            return [f"The default settings were kept: {self.dataset.untuned}."]
        params = self.study.trials[self.winner].params
        return [f"Its settings: {settings_label(params, 3) or 'the defaults'}."]

    def _label_assumptions(self) -> str:
        timing = f"This assumes that each label is known {label_timing(self.study, self.winner)}."
        return timing + self._label_share() + self._label_age() + self._how_to_delay()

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
        dataset = config["dataset"]
        has_label_times = dataset.get("label_time") is not None or dataset.get("served")
        if config["trainer"]["label_delay"] or has_label_times:
            return ""
        return " If yours come later, set dataset.label_time or trainer.label_delay."

    def _runner_up(self) -> list[str]:
        model = self.study.trials[self.winner].model
        rival = self._best(lambda trial: trial.model != model)
        if rival is None:
            return []
        margin = self._margin_in_words(self._margin(self.winner, rival))
        return [f"Margin over the runner-up, {self.board.label(rival)}: {margin}."]

    def why_this_one(self) -> list[str]:
        """Explain the choice of the winner, if its score did not decide alone."""
        board = self.board
        trial = self.study.trials[self.winner]
        incumbent = self.study.manifest.study.incumbent
        if trial.pick == Pick.SIMPLER:
            return [
                "Only a learner that is clearly better on the choosing part replaces the default "
                f"{incumbent}. There, {trial.model} is level with the one that would have won, and "
                "is preferred since it needs no history."
            ]
        rival = board.ranked[1] if len(board.ranked) > 1 else None
        if trial.pick is None or rival is None:
            return []
        if choice_merit(board, rival) <= choice_merit(board, self.winner):
            return []
        name = board.name(rival)
        kind = "tuned" if self.study.trials[rival].phase == Phase.TUNED else "default"
        return [
            f"The {kind} {name} scored better on the choosing part, but it was not clearly better "
            f"than the default {incumbent}, so it does not replace it."
        ]

    def _compare_kinds(self, first: str, second: str, find_rivals: RivalFinder) -> list[str]:
        """Compare the best learner of one kind with the best of another.

        If a race dropped one of them, they are compared in the longest heat that has both.
        """
        study, board = self.study, self.board
        if rivals := find_rivals({trial: study.trials[trial] for trial in board.ranked}):
            margin = self._margin(*rivals)
            where = ""
        else:
            finalists = [study.trials[trial].model for trial in board.ranked]
            failed = failed_learners(study, board.dataset)
            for heat in heats(study, board.dataset):
                models = dict.fromkeys([*finalists, *heat.ranked])
                positions = [heat.trials[m] for m in models if m in heat.trials and m not in failed]
                if rivals := find_rivals({trial: study.trials[trial] for trial in positions}):
                    one, other = (study.trials[trial].model for trial in rivals)
                    margin = heat.margin(one, other, self.metric.name)
                    where = f" on samples {heat.samples}"
                    break
            else:
                return []
        outcome = "cannot be told from"
        if margin.low > 0 or margin.high < 0:
            outcome = "beats" if self._is_gain(margin) else "loses to"
        own, rival = map(board.label, rivals)
        evidence = f"against {rival}{where}, {own} has {self._amount(margin)}"
        return [f"{first} {outcome} {second}: {evidence}."]

    def _speed(self) -> str:
        bulk = self.board.runs(self.winner)["samples_per_second"].median()
        text = f"On one core it handles {bulk:,.0f} samples per second in bulk"
        for speed in self._saving_runs()[ROW_SPEED].dropna():
            text += f", and {speed:,.0f} when each is predicted and learnt on its own"
        return f"{text}."

    def _saving_runs(self) -> pd.DataFrame:
        """Return the run that was to save the winner, as a table that is empty if there is none."""
        runs = self.study.runs
        return runs[(runs["phase"] == Phase.MODEL) & (runs["dataset"] == self.board.dataset)]

    def _learnt(self) -> list[str]:
        study = self.study
        lines = []
        for run in self._saving_runs().itertuples():
            if run.status != RunStatus.FINISHED:  # the caveats say why
                continue
            n_samples = run.n_samples + study.n_blind(run)
            n_learnt = n_samples if pd.isna(run.n_learnt) else run.n_learnt
            if n_learnt == n_samples:
                learnt = f"all {n_learnt:,}"
            else:
                learnt = f"{n_learnt:,} of the {n_samples:,}"
            lines.append(f"{run.model} has learnt {learnt} samples.")
        return lines

    def _best(self, is_eligible: Callable[[TrialEntry], bool]) -> int | None:
        return next((t for t in self.board.ranked if is_eligible(self.study.trials[t])), None)

    def _margin(self, own: int, rival: int, who: str = LEARNER) -> Interval:
        """Return the interval of the difference between two trials, or a trial and a baseline.

        It uses the pooled metric, so it is the difference of the two scores in the table.
        """
        metric = self.metric.name
        return difference(
            self.board.scores(own, metric), self.board.scores(rival, metric, who)
        ).interval()

    def best_baseline(self, metric: Metric) -> str:
        return max(
            self.baselines,
            key=lambda name: metric.sign * self.mean_score(metric.name, name),
        )

    def _is_gain(self, margin: Interval) -> bool:
        return margin.low > 0 if self.metric.sign > 0 else margin.high < 0

    def _amount(self, margin: Interval) -> str:
        return margin_in_words(margin, self.metric, self._size(self.metric))

    def _size(self, metric: Metric) -> float:
        return self.study.size_of(metric.name, self.board.dataset)

    def _margin_in_words(self, margin: Interval) -> str:
        if not (margin.low > 0 or margin.high < 0):
            return f"{self._amount(margin)}, which is within noise"
        if self._is_gain(margin):
            return self._amount(margin)
        return f"{self._amount(margin)}, so the winner is clearly behind on these samples"


def _learner_class(trial: TrialEntry) -> str:
    return trial.config["model"]["_target_"] if trial.config else ""


def _online_and_refit(ranked: dict[int, TrialEntry]) -> tuple[int, int] | None:
    learners = {position: trial for position, trial in ranked.items() if trial.reads_features}
    refits = [position for position in learners if not ranked[position].is_online]
    online = [position for position in learners if position not in refits]
    return (online[0], refits[0]) if online and refits else None


def _with_and_without_history(ranked: dict[int, TrialEntry]) -> tuple[int, int] | None:
    """Find two trials of one learner class, the first reading the history and the second not.

    Between different classes, the difference could be the learners' own.
    """
    for position, trial in ranked.items():
        for other_position, other in ranked.items():
            differ_in_history = (trial.inputs, other.inputs) == (Inputs.HISTORY, Inputs.ROW)
            if differ_in_history and _learner_class(trial) == _learner_class(other):
                return position, other_position
    return None
