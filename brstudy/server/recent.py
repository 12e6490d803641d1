"""Scores a service's latest answers beside the baselines, which get those labels just as late."""

import json
from dataclasses import replace

import numpy as np

from brstudy.evaluation.metrics import task_of
from brstudy.evaluation.scoring import LabelStream
from brstudy.evaluation.task import Tally, Task
from brstudy.features.pipeline import Pipeline
from brstudy.learners.steps import Steps
from brstudy.schema import GAP_CODE, Array, Rows
from brstudy.server.answers import Answers, Traffic
from brstudy.server.member import with_times
from brstudy.streams.base import Timeline
from brstudy.streams.files.entities import entity_numbers
from brstudy.tabular.encoder import Encoder


def recent_scores(answers: Answers, traffic: Traffic, encoder: Encoder) -> dict[str, float]:
    """Score the model and the baselines on the same rows. `encoder` is the champion's.

    The baselines start with these answers, while the model has its whole past. So rows count only
    once the baselines have had a label of their entity, and a whole period of each season.
    """
    stream = _labels_alone(answers.under(None), traffic, encoder)
    schema, entities = stream.schema, stream.entities()
    rows = Rows(*map(np.concatenate, zip(*(each.rows for each in stream.batches(0)), strict=True)))
    is_scored = _follows_a_label(traffic, entities)
    if not is_scored.any():
        return {"n_scored": len(is_scored)} | _scores(task_of(answers.target), answers.tally())

    seasons = []
    for season in schema.series_seasons:
        is_ready = is_scored & _follows_a_period(traffic, rows, season.step * season.n_phases)
        if season.name in schema.naive_seasons and is_ready.sum() >= len(is_ready) / 2:
            seasons.append(season.name)
            is_scored = is_ready
    task = task_of(answers.target, has_entities=entities is not None, seasons=seasons)
    scores = {"n_scored": int(is_scored.sum())} | _scores(task, answers.tally(is_scored))
    for name in task.baselines:
        baseline = Pipeline.of(task.baseline_class(name), schema)
        own = answers._replace(predictions=_predictions(baseline, answers, traffic, rows))
        scores[task.baseline_metric(name)] = task.tally_scores(own.tally(is_scored))[task.score]
    return scores


def _scores(task: Task, tally: Tally) -> dict[str, float]:
    """Leave out a recall while no positive label has come, since JSON has no NaN."""
    stated = task.stated_scores(tally)
    return task.tally_scores(tally) | {k: float(v) for k, v in stated.items() if not np.isnan(v)}


def _labels_alone(answers: Answers, traffic: Traffic, encoder: Encoder) -> LabelStream:
    """Return what the baselines read: the labels, with the rows' entities and seasons."""
    seasons = encoder.schema.seasons if task_of(answers.target).seasonal_baselines else ()
    timeline = entities = None
    if encoder.entity or seasons:
        raw = with_times(encoder, [json.loads(row) for row in traffic.rows], list(traffic.times))
        rows = _series_encoder(encoder).encode(raw)
        timeline = Timeline(rows.times, None, False) if seasons else None
        if encoder.entity and (rows.codes != GAP_CODE).all(axis=1).any():
            entities = entity_numbers(list(rows.codes.T))
    return LabelStream(
        answers.labels, answers.target, True, timeline, entities=entities, seasons=seasons
    )


def _series_encoder(encoder: Encoder) -> Encoder:
    """Return an encoder of only a row's entity and time."""
    # Rows from before the champion's time may lack its columns.
    entity = [
        replace(each, wide=True, optional=True)
        for each in encoder.categories
        if each.name in encoder.entity
    ]
    return replace(encoder, numbers=[], categories=entity, texts=[]).requiring_clock(False)


def _follows_a_label(traffic: Traffic, entities: Array | None) -> Array:
    """Tell for each row whether a label of its entity had come when it was asked."""
    if entities is None:
        return np.asarray(traffic.asked_in > traffic.told_in[0])
    _, first, places = np.unique(entities, return_index=True, return_inverse=True)
    return np.asarray(traffic.asked_in > traffic.told_in[first][places])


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
    predicted = baseline.run(steps, baseline.checked(rows.take(order)))
    return predicted.labels[np.argsort(order)]
