"""Whether a model could take over a service's traffic from its champion."""

import json

from brstudy.errors import UserError
from brstudy.saved_models.examples import example_row
from brstudy.saved_models.model import Model
from brstudy.schema import Quantity
from brstudy.server.journal import Journal
from brstudy.server.member import with_times
from brstudy.support.settings import Settings
from brstudy.support.words import listed, some
from brstudy.tabular.columns import Label, TargetColumn

N_TRIED = 1_000  # of the latest rows
MOST_UNREAD = 0.01  # of those; a few may have a mistake in a column that the champion ignores
_KINDS = {str: "texts", int: "whole numbers", float: "decimal numbers", bool: "truth values"}


def require_same_target(model: Model, champion: Model) -> None:
    """Refuse a model whose answers would mean something else to a client."""
    own, theirs = model.pipeline.schema.target, champion.pipeline.schema.target
    if own.noun != theirs.noun:
        raise UserError(f"it predicts {own.noun}, but the service {theirs.noun}")
    if isinstance(own, Quantity) and isinstance(theirs, Quantity):
        _require_same_coverage(own, theirs)
    column, other = model.encoder.target, champion.encoder.target
    if not (isinstance(column, TargetColumn) and isinstance(other, TargetColumn)):
        return
    classes = f"its classes are {_named(column.classes)}, but the service's {_named(other.classes)}"
    kind, other_kind = (_KINDS[type(each.classes[0])] for each in (column, other))
    if kind != other_kind:
        raise UserError(f"{classes}: {kind} against {other_kind}")
    lacking = [label for label in other.classes if label not in column.classes]
    is_respelt = any(column.read(label) is not None for label in lacking)
    if column.bands != other.bands or is_respelt or lacking == other.classes:
        raise UserError(classes)
    if lacking and not model.pipeline.learner.adds_classes:
        raise UserError(f"it lacks the class {_named(lacking)}, and cannot learn a new one")


def require_readable_traffic(model: Model, champion: Model, journal: Journal) -> None:
    """Refuse a model that would turn away the latest rows, or before any a row like them."""
    query = "SELECT row, time FROM asks ORDER BY number DESC LIMIT ?"
    latest = [(json.loads(row), time) for row, time in journal.db.execute(query, [N_TRIED])]
    rows, times = zip(*latest or [(example_row(champion.encoder), 0)], strict=True)
    rows_as_sent = with_times(model.encoder, list(rows), list(times))
    if not latest:  # the example's cells are made up, so only its columns count
        rows_as_sent = [_with_own_cells(rows_as_sent[0], model)]
    problems = []
    for row in rows_as_sent:
        try:
            model.encoder.encode(row)
        except UserError as error:
            problems.append(str(error).rstrip("."))
    if len(problems) > MOST_UNREAD * len(rows):
        which = f"{len(problems):,} of the latest {len(rows):,} rows" if latest else "these rows"
        raise UserError(f"it cannot read {which}. {problems[0]}")


def require_room(model: Model, champion: Model) -> None:
    n_waiting = len(champion.waiting.slot_of)
    model.pipeline.waiting_rows.require_room(n_waiting, "in this service", "")


def decision_notes(model: Model, champion: Model) -> list[str]:
    """Say so if its labels would follow another decision, which may be just what is wanted."""
    own, theirs = (each.origin.decision if each.origin else None for each in (model, champion))
    if own == theirs:
        return []
    return [
        f"Its answers follow {_decision(own)}, and the champion's {_decision(theirs)}. Promoting "
        "it changes what the labels of /ask mean."
    ]


def _decision(stated: Settings | None) -> str:
    settings = [f"trainer.{key}={value}" for key, value in (stated or {}).items()]
    return listed(settings) or "no stated decision"


def _require_same_coverage(own: Quantity, theirs: Quantity) -> None:
    if own.coverage != theirs.coverage:
        raise UserError(
            f"its intervals hold {own.coverage:g} of the labels, but the service's "
            f"{theirs.coverage:g}. Train it with trainer.coverage={theirs.coverage}"
        )


def _with_own_cells(row: dict[str, object], model: Model) -> dict[str, object]:
    own = example_row(model.encoder)
    return {name: own.get(name, cell) for name, cell in row.items()}


def _named(classes: list[Label]) -> str:
    return some(map(repr, classes))
