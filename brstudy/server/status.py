"""What `/status` and `/metrics` say."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field, create_model

from brstudy.evaluation.metrics import task_of
from brstudy.server.entries import Entrant
from brstudy.server.journal import STORAGE_ERRORS
from brstudy.server.margins import Comparison
from brstudy.server.roster import Roster
from brstudy.server.scoreboard import Scoreboard
from brstudy.server.service_forms import ServiceForm, service_form
from brstudy.server.watch import Alarm


class Identity(BaseModel):
    number: int = Field(description="The service counts its models from 1.")
    learner: str
    study: str | None
    source: str = Field(description="The folder from which it was entered.")
    digest: str = Field(description="The SHA-256 of that folder's data/model.npz.")
    entered_at: str
    entered_at_row: int


class Follower(Comparison, Identity):
    n_unread: int = Field(default=0, description="The rows and labels that it could not read.")
    failure: str | None = Field(default=None, description="Why it no longer follows the traffic.")


def status_class(form: ServiceForm) -> type[BaseModel]:
    counts = ["n_asked", "n_learnt", "n_waiting", "n_expired", "max_waiting"]
    fields: dict[str, Any] = dict.fromkeys(counts, int) | form.status_fields
    fields |= dict.fromkeys(task_of(form.target).headline_metrics, (float | None, None))
    fields |= {
        "n_drifts": (int, 0),
        "n_corrected": (int, 0),
        "recent": dict[str, int | float],
        "model": Identity,
        "decision": (dict[str, Any] | None, Field(description="What the labels of /ask follow.")),
        "challenger": (Follower | None, None),
        "predecessor": (Follower | None, None),
        "n_alarms": (int, Field(description="All that the champion has raised.")),
        "alarms": list[Alarm],
        "past_alarms": list[Alarm],
    }
    return create_model("Status", **fields)


async def status_of(roster: Roster, scoreboard: Scoreboard) -> dict[str, Any]:
    """Return the fields of `status_class`. Requests go on while the scores are counted."""
    with suppress(*STORAGE_ERRORS):  # the status is wanted most when the disk is full
        roster.settle()
    standing, champion = roster.standing, roster.champion
    model, watch = champion.model, champion.watch
    fields = service_form(model.pipeline.schema.target).status(model) | {
        "n_asked": model.waiting.n_asked,
        "n_learnt": model.waiting.n_told,
        "n_waiting": len(model.waiting.slot_of),
        "n_expired": model.waiting.n_expired,
        "max_waiting": model.waiting.limit,
        "model": Identity(**_identity(standing.entrants[champion.number])),
        "decision": model.origin.decision if model.origin else None,
        "n_alarms": watch.n_raised,
        "alarms": watch.alarms,
        "past_alarms": watch.past_alarms,
    }
    fields |= await run_in_threadpool(scoreboard.overall)
    fields["recent"] = await run_in_threadpool(
        scoreboard.recent, standing.encoder, standing.decision
    )
    for role, comparison in (await run_in_threadpool(scoreboard.comparisons, standing)).items():
        number = standing.lineup.roles[role]
        member = roster.member(number)
        fields[role.value] = Follower(
            **_identity(standing.entrants[number]),
            **dict(comparison),
            n_unread=member.n_unread if member else 0,
            failure=roster.failures.get(number),
        )
    return fields


def _identity(entrant: Entrant) -> dict[str, Any]:
    entered_at = datetime.fromtimestamp(entrant.time // 10**6, UTC).isoformat()
    return entrant._asdict() | {"entered_at": entered_at, "entered_at_row": entrant.n_asks}
