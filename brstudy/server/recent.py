"""Scores a service's latest answers beside the baselines, which get those labels just as late."""

import json
from dataclasses import replace

import numpy as np

from brstudy.evaluation.metrics import task_of
from brstudy.features.pipeline import Pipeline
from brstudy.learners.steps import Steps
from brstudy.schema import Array, Rows, Schema
from brstudy.server.answers import Answers, Traffic
from brstudy.server.member import with_times
from brstudy.tabular.encoder import Encoder


def series_encoder(encoder: Encoder) -> Encoder | None:
    """Return an encoder of only a row's entity and time, or None if no baseline needs either."""
    if not (encoder.entity or encoder.seasons):
        return None
    # Rows from before the champion's time may lack its columns.
    entity = [
        replace(each, wide=True, optional=True)
        for each in encoder.categories
        if each.name in encoder.entity
    ]
    return replace(encoder, numbers=[], categories=entity, texts=[]).requiring_clock(False)


def recent_scores(answers: Answers, traffic: Traffic, encoder: Encoder | None) -> dict[str, float]:
    """Score the model and the baselines on the same rows. `encoder` is from `series_encoder`.

    The baselines start with these answers, while the model has its whole past. So a quantity's
    rows count only once the baselines have met their entity, and a whole period of each season.
    """
    schema = Schema(0, target=answers.target)
    rows = Rows.plain(np.zeros((len(answers.labels), 0)))
    if encoder:
        schema = replace(encoder.schema, target=answers.target)
        raw = [json.loads(row) for row in traffic.rows]
        rows = encoder.encode(with_times(encoder, raw, list(traffic.times)))
    is_scored = _follows_a_label(traffic, rows) | answers.target.scores_blind_guesses
    if not is_scored.any():
        return task_of(answers.target).tally_scores(answers.tally())

    seasons = []
    for season in schema.series_seasons:
        is_ready = is_scored & _follows_a_period(traffic, rows, season.step * season.n_phases)
        if season.name in schema.naive_seasons and is_ready.sum() >= len(is_ready) / 2:
            seasons.append(season.name)
            is_scored = is_ready
    task = task_of(answers.target, seasons=seasons)
    scores = task.tally_scores(answers.tally(is_scored))
    for name in task.baselines:
        baseline = Pipeline.of(task.baseline_class(name), schema)
        own = answers._replace(predictions=_predictions(baseline, answers, traffic, rows))
        scores[task.baseline_metric(name)] = task.tally_scores(own.tally(is_scored))[task.score]
    return scores


def _follows_a_label(traffic: Traffic, rows: Rows) -> Array:
    """Tell for each row whether a label of its entity had come when it was asked."""
    _, first, entities = np.unique(rows.codes, axis=0, return_index=True, return_inverse=True)
    return np.asarray(traffic.asked_in > traffic.told_in[first][entities])


def _follows_a_period(traffic: Traffic, rows: Rows, seconds: float) -> Array:
    """Tell for each row whether the labels that had come by then spanned so many seconds."""
    spans = np.fmax.accumulate(rows.times) - np.fmin.accumulate(rows.times)
    never = np.iinfo(np.int64).max
    return np.asarray(traffic.asked_in > traffic.told_in[spans >= seconds].min(initial=never))


def _predictions(baseline: Pipeline, answers: Answers, traffic: Traffic, rows: Rows) -> Array:
    """Ask and tell a baseline as the model was, and return its predictions by label."""
    order = np.argsort(traffic.numbers)
    after = np.searchsorted(traffic.asked_in[order], traffic.told_in)
    steps = Steps.mixed(order, np.arange(len(order)), answers.labels, after)
    predicted = baseline.run(steps, rows.take(order))
    return predicted.labels[np.argsort(order)]
