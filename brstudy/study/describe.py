"""Describes a study's trials in a manifest, and the study in MLflow's UI."""

from pathlib import Path

from brstudy import __version__
from brstudy.config.definition import Definition
from brstudy.evaluation.trace import positions_among
from brstudy.study.manifest import (
    DatasetEntry,
    Manifest,
    Phase,
    SearchEntry,
    StreamFacts,
    TrialEntry,
)
from brstudy.study.trials import Trial
from brstudy.support.command_line import shell_command
from brstudy.support.paths import report_folder
from brstudy.support.words import one_line
from brstudy.tabular.columns import TargetColumn
from brstudy.tracking.base import Experiment

MAX_DRIFTS_LISTED = 200  # more would only blacken a figure
_OUR_PART = "This study's report:"


def describe(
    definition: Definition, datasets: dict[str, DatasetEntry], trials: list[Trial], finished: bool
) -> Manifest:
    trials = in_study_order(trials, definition)
    by_stream = {trial.stream_key: trial for trial in trials}
    return Manifest(
        name=definition.name,
        finished=finished,
        seed=definition.top.seed,
        study=definition.study,
        datasets=datasets,
        streams={key: _stream_facts(trial) for key, trial in by_stream.items()},
        searches=[
            SearchEntry(sweep.base.dataset, sweep.base.model, sweep.space)
            for sweep in definition.sweeps
            if sweep.space
        ],
        trials=[trial_entry(trial) for trial in trials],
        command=definition.command,
        version=__version__,
    )


def link_to_report(experiment: Experiment, definition: Definition, directory: Path) -> None:
    """Name the report in the experiment's description, below whatever the user wrote there."""
    page_name = "report.html" if definition.top.report else "runs.csv"
    page = report_folder(directory, definition.name) / page_name
    rebuild = shell_command(["report", definition.name])
    paragraphs = [
        experiment.description().partition(_OUR_PART)[0].strip(),
        f"{_OUR_PART} {_as_code(str(page))}",
        f"To rebuild it: {_as_code(rebuild)}",
        f"The study's command: {_as_code(definition.command[:2000])}",
    ]
    experiment.describe("\n\n".join(filter(None, paragraphs)))


def in_study_order(trials: list[Trial], definition: Definition) -> list[Trial]:
    places = {sweep.base.pair: i for i, sweep in enumerate(definition.sweeps)}
    return sorted(trials, key=lambda trial: places[trial.point.pair])


def trial_entry(trial: Trial) -> TrialEntry:
    point = trial.point
    return TrialEntry(
        dataset=point.dataset,
        model=point.model,
        stream=trial.stream_key,
        phase=trial.phase,
        number=trial.number,
        state=trial.state,
        values=trial.values,
        params=point.params,
        config=None if trial.phase == Phase.TUNING else point.config,
        runs={run.key: run.seed for run in trial.runs},
        choice_values=trial.choice_values,
        inputs=trial.inputs,
        is_online=trial.learner_class.is_online,
        looks_for_drift=trial.learner_class.looks_for_drift(point.config["model"]),
        n_hidden=_n_hidden(trial),
        steps=trial.steps,
        stopped_at=trial.stopped_at,
        pick=trial.pick,
    )


def _n_hidden(trial: Trial) -> dict[str, int]:
    trainer = trial.point.trainer
    if trainer.score_pending or trial.phase == Phase.TUNING:
        return {}
    samples = {"score_from": trainer.score_from, "check_from": trainer.check_from or 0}
    positions = positions_among(trainer.known_by_end(trial.stream), list(samples.values()))
    return {key: samples[key] - position for key, position in zip(samples, positions, strict=True)}


def _stream_facts(trial: Trial) -> StreamFacts:
    stream = trial.stream
    n_samples = trial.n_samples
    drifts = [drift for drift in stream.drift_points or [] if drift < n_samples]
    timeline = stream.timeline()
    column = stream.encoder().target if stream.recorded else None
    classes = column.classes if isinstance(column, TargetColumn) else []
    return StreamFacts(
        n_samples=n_samples,
        n_features=stream.schema.n_features,
        target=trial.point.trainer.schema_of(stream).target,
        recorded=stream.recorded,
        drift_kind=stream.drift_kind,
        n_drifts=None if stream.drift_points is None else len(drifts),
        drift_points=drifts if len(drifts) <= MAX_DRIFTS_LISTED else [],
        class_names=[str(name) for name in classes],
        positive_class=stream.positive_class,
        simultaneous=bool(timeline and timeline.simultaneous),
        has_entities=stream.entities() is not None,
        seasons=list(stream.schema.naive_seasons),
    )


def _as_code(text: str) -> str:
    """Return the text as a code span, so that Markdown leaves it as it is."""
    fence = "`" * (text.count("`") + 1)
    return f"{fence} {one_line(text)} {fence}"
