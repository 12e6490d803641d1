"""The HTTP interface. Its handlers run on the event loop, so requests reach the model in turn."""

import sqlite3
from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt, StrictStr, create_model

from brstudy import __version__
from brstudy.errors import Diverged, UserError
from brstudy.evaluation.metrics import task_of
from brstudy.saved_models.examples import example_row
from brstudy.server.durable import Conflict, DurableModel
from brstudy.server.guard import Guard, json_response, refusal
from brstudy.server.scoreboard import Scoreboard
from brstudy.server.service_forms import ServiceForm, service_form

MAX_ROWS = 10_000  # per request
_Ids = Annotated[list[StrictStr | StrictInt], Field(max_length=MAX_ROWS)]


class AskRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    rows: Annotated[list[dict[str, Any]], Field(max_length=MAX_ROWS)]
    ids: _Ids


class TellRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    ids: _Ids
    labels: Annotated[list[Any], Field(max_length=MAX_ROWS)]
    new_classes: StrictBool = Field(False, description="Whether an unknown label is a new class.")


class TellResponse(BaseModel):
    n_new: int = Field(description="The labels that were not a retry.")


def _status_model(form: ServiceForm) -> type[BaseModel]:
    fields: dict[str, Any] = dict.fromkeys(["n_asked", "n_learnt", "n_waiting", "n_expired"], int)
    fields |= form.status_fields
    fields |= dict.fromkeys(task_of(form.target).headline_metrics, (float | None, None))
    return create_model("Status", **fields, n_drifts=(int, 0))


def new_app(
    durable: DurableModel, scoreboard: Scoreboard, token: str | None, lifespan: Callable[..., Any]
) -> FastAPI:
    app = FastAPI(title="brstudy", version=__version__, lifespan=lifespan, redoc_url=None)
    app.add_middleware(Guard, token=token)
    for kind in (UserError, RequestValidationError, Diverged, OSError, sqlite3.Error):
        app.add_exception_handler(kind, _explain)
    encoder = durable.model.encoder
    ask_example = {"rows": [example_row(encoder)], "ids": ["a1"]}
    tell_example = {"ids": ["a1"], "labels": [durable.model.form.example_label]}
    form = service_form(durable.model.pipeline.schema.target)
    ask_model = create_model("AskResponse", **form.answer_fields)
    status_model = _status_model(form)

    @app.post("/ask", response_model=ask_model, openapi_extra=_with_example(ask_example))
    async def ask(request: AskRequest) -> Response:
        """Predict the rows. Each then waits for its label under its id."""
        answers = durable.ask(request.rows, request.ids)
        labels = [label for label, _ in answers]
        outputs = [by_name for _, by_name in answers]
        return json_response({"labels": labels, form.outputs_key: outputs})

    @app.post("/tell", response_model=TellResponse, openapi_extra=_with_example(tell_example))
    async def tell(request: TellRequest) -> Response:
        """Learn the labels of waiting rows, in the order given."""
        n_new = durable.tell(request.ids, request.labels, request.new_classes)
        return json_response({"n_new": n_new})

    @app.get("/status", response_model=status_model)
    async def status() -> Response:
        """Return the counts of rows, and the scores of all answers whose labels have come."""
        scores: dict[str, Any] = await run_in_threadpool(scoreboard.overall)
        waiting = durable.model.waiting
        found = status_model(
            n_asked=waiting.n_asked,
            n_learnt=waiting.n_told,
            n_waiting=len(waiting.slot_of),
            n_expired=waiting.n_expired,
            **form.status(durable.model),
            **scores,
        )
        return json_response(found.model_dump())

    if token:
        schema = app.openapi()  # so that the docs page asks for it
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return app


def _with_example(example: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"content": {"application/json": {"example": example}}}}


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:200]
        return refusal(HTTPStatus.UNPROCESSABLE_ENTITY, f"{place}: {first['msg']}.")
    if isinstance(error, UserError):
        is_conflict = isinstance(error, Conflict)
        return refusal(HTTPStatus.CONFLICT if is_conflict else HTTPStatus.BAD_REQUEST, str(error))
    if isinstance(error, Diverged):
        return refusal(HTTPStatus.INTERNAL_SERVER_ERROR, f"The model has {error}.")
    reason = f"The request could not be stored, and changed nothing: {error}."
    return refusal(HTTPStatus.SERVICE_UNAVAILABLE, reason)
