"""Scores a service's latest answers beside the baselines, which get those labels just as late."""

import json
from dataclasses import replace

import numpy as np

from brstudy.evaluation.metrics import task_of
from brstudy.evaluation.task import Task
from brstudy.features.pipeline import Pipeline
from brstudy.learners.steps import Steps
from brstudy.schema import Array, Rows, Schema
from brstudy.server.durable import with_time
from brstudy.server.journal import Answers
from brstudy.tabular.encoder import Encoder


def series_encoder(encoder: Encoder) -> Encoder | None:
    """Return an encoder of only a row's entity and time, or None if no baseline needs either."""
    if not (encoder.entity or encoder.seasons):
        return None
    entity = [
        replace(each, wide=True) for each in encoder.categories if each.name in encoder.entity
    ]
    return replace(encoder, numbers=[], categories=entity, texts=[]).requiring_clock(False)


def recent_scores(answers: Answers, encoder: Encoder | None) -> dict[str, float]:
    """Score the model and the baselines on the same rows. `encoder` is from `series_encoder`.

    The baselines start with these answers, while the model has its whole past. So a quantity's
    rows count only once the baselines have met their entity, and a whole period of each season.
    """
    schema = Schema(0, target=answers.target)
    rows = Rows.plain(np.zeros((len(answers.labels), 0)))
    if encoder:
        schema = replace(encoder.schema, target=answers.target)
        raw = zip(answers.rows, answers.asked_at.tolist(), strict=True)
        rows = encoder.encode([with_time(encoder, json.loads(row), at) for row, at in raw])
    is_scored = _follows_a_label(answers, rows) | answers.target.scores_blind_guesses
    if not is_scored.any():
        return task_of(answers.target).tally_scores(answers.tally())

    seasons = []
    for season in schema.series_seasons:
        is_ready = is_scored & _follows_a_period(answers, rows, season.step * season.n_phases)
        if season.name in schema.naive_seasons and is_ready.sum() >= len(is_ready) / 2:
            seasons.append(season.name)
            is_scored = is_ready
    task = task_of(answers.target, seasons=seasons)
    scores = task.tally_scores(answers.tally(is_scored))
    for name in task.baselines:
        own = answers._replace(predictions=_predictions(task, name, schema, answers, rows))
        scores[task.baseline_metric(name)] = task.tally_scores(own.tally(is_scored))[task.score]
    return scores


def _follows_a_label(answers: Answers, rows: Rows) -> Array:
    """Tell for each row whether a label of its entity had come when it was asked."""
    _, first, entities = np.unique(rows.codes, axis=0, return_index=True, return_inverse=True)
    return np.asarray(answers.asked_at > answers.told_at[first][entities])


def _follows_a_period(answers: Answers, rows: Rows, seconds: float) -> Array:
    """Tell for each row whether the labels that had come by then spanned so many seconds."""
    spans = np.fmax.accumulate(rows.times) - np.fmin.accumulate(rows.times)
    never = np.iinfo(np.int64).max
    return np.asarray(answers.asked_at > answers.told_at[spans >= seconds].min(initial=never))


def _predictions(task: Task, baseline: str, schema: Schema, answers: Answers, rows: Rows) -> Array:
    """Ask and tell a baseline as the model was, and return its predictions by label."""
    order = np.argsort(answers.asked_at)
    after = np.searchsorted(answers.asked_at[order], answers.told_at)
    steps = Steps.mixed(order, np.arange(len(order)), answers.labels, after)
    predicted = Pipeline.of(task.baseline_class(baseline), schema).run(steps, rows.take(order))
    return predicted.labels[np.argsort(order)]
