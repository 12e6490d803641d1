"""The HTTP interface. Its handlers run on the event loop, so requests reach the model in turn."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt, StrictStr, create_model

from brstudy import __version__
from brstudy.errors import Diverged, UserError
from brstudy.evaluation.metrics import task_of
from brstudy.saved_models.examples import example_row
from brstudy.server.guard import Guard
from brstudy.server.journal import STORAGE_ERRORS
from brstudy.server.metrics import CONTENT_TYPE, Metrics
from brstudy.server.refusals import Recorder, explained, json_response
from brstudy.server.scoreboard import Scoreboard
from brstudy.server.service import Service
from brstudy.server.service_forms import service_form
from brstudy.server.status import status_class, status_of
from brstudy.tabular.columns import Label

MAX_ROWS = 10_000  # per request
MAX_EXPLAINED = 100
_Ids = Annotated[list[StrictStr | StrictInt], Field(max_length=MAX_ROWS)]
_Labels = Annotated[list[Any], Field(max_length=MAX_ROWS)]


class AskRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    rows: Annotated[list[dict[str, Any]], Field(max_length=MAX_ROWS)]
    ids: _Ids


class ExplainRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    rows: Annotated[list[dict[str, Any]], Field(max_length=MAX_EXPLAINED)]
    label: Any = Field(None, description="The class to explain, if not the usual one.")


class ColumnPart(BaseModel):
    column: str
    value: Any
    part: float


class Explained(BaseModel):
    label: Label | None = Field(description="The class whose probability is explained, if any.")
    usual: float
    answer: float = Field(description="The usual answer plus all the parts.")
    parts: list[ColumnPart]


class ExplainResponse(BaseModel):
    explanations: list[Explained]


class TellRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    ids: _Ids
    labels: _Labels
    new_classes: StrictBool = Field(False, description="Whether an unknown label is a new class.")


class TellResponse(BaseModel):
    n_new: int = Field(description="The labels that were not a retry.")
    expired: list[str | int] = Field(
        [], description="The ids, if any, whose labels came too late to be learnt. They are kept."
    )


class CorrectRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    ids: _Ids
    labels: _Labels
    wrong_labels: _Labels = Field(description="The labels that these replace.")


class CorrectResponse(BaseModel):
    n_new: int = Field(description="The corrections that were not a retry.")


def new_app(
    service: Service, scoreboard: Scoreboard, token: str | None, lifespan: Callable[..., Any]
) -> FastAPI:
    app = FastAPI(title="brstudy", version=__version__, lifespan=lifespan, redoc_url=None)
    model, roster = service.model, service.roster
    form = service_form(model.pipeline.schema.target)
    metrics = Metrics(task_of(form.target).headline_metrics)
    ask_example = {"rows": [example_row(model.encoder)], "ids": ["a1"]}
    explain_example = {"rows": ask_example["rows"]}
    tell_example = {"ids": ["a1"], "labels": [model.form.example_label]}
    correct_example = tell_example | {"wrong_labels": [model.form.example_label]}
    ask_model = create_model("AskResponse", **form.answer_fields)
    status_model = status_class(form)

    @app.post("/ask", response_model=ask_model, openapi_extra=_with_example(ask_example))
    async def ask(request: AskRequest) -> Response:
        """Predict the rows. Each then waits for its label under its id."""
        answers = service.ask(request.rows, request.ids)
        asyncio.get_running_loop().call_soon(roster.catch_up)  # once the answer is on its way
        labels = [label for label, _ in answers]
        outputs = [by_name for _, by_name in answers]
        return json_response({"labels": labels, form.outputs_key: outputs})

    @app.post(
        "/explain", response_model=ExplainResponse, openapi_extra=_with_example(explain_example)
    )
    async def explain(request: ExplainRequest) -> Response:
        """Return each column's part in the answer that each row would get. This changes nothing."""
        found = []
        for row in request.rows:
            each = service.explain(row, request.label)
            found.append(each._asdict() | {"parts": [part._asdict() for part in each.parts]})
            await asyncio.sleep(0)  # so that other requests need not wait for all the rows
        return json_response({"explanations": found})

    @app.post("/tell", response_model=TellResponse, openapi_extra=_with_example(tell_example))
    async def tell(request: TellRequest) -> Response:
        """Learn the labels of waiting rows, in the order given."""
        n_new, expired = service.tell(request.ids, request.labels, request.new_classes)
        asyncio.get_running_loop().call_soon(roster.catch_up)
        return json_response({"n_new": n_new, "expired": expired} if expired else {"n_new": n_new})

    @app.post(
        "/correct", response_model=CorrectResponse, openapi_extra=_with_example(correct_example)
    )
    async def correct(request: CorrectRequest) -> Response:
        """Replace wrong labels in the scores and the export. No model unlearns them."""
        n_new = service.correct(request.ids, request.labels, request.wrong_labels)
        return json_response({"n_new": n_new})

    @app.get("/status", response_model=status_model)
    async def status() -> Response:
        """Return the counts of rows, the scores, the models with their margins, and the alarms."""
        return json_response(status_model(**await status_of(roster, scoreboard)).model_dump())

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """Return the status and the counts of requests, in Prometheus's text format."""
        text = metrics.text(status_model(**await status_of(roster, scoreboard)))
        return Response(text, media_type=CONTENT_TYPE)

    @app.get("/health")
    async def health() -> Response:
        """Answer as long as the server takes requests. This needs no token."""
        return json_response({"status": "ok"})

    async def refuse(request: Request, error: Exception) -> Response:
        encoder = roster.standing.encoder
        names = [column.name for column in (*encoder.features, *encoder.clock_columns)]
        return explained(request.scope, error, names)

    for kind in (UserError, RequestValidationError, Diverged, *STORAGE_ERRORS):
        app.add_exception_handler(kind, refuse)
    app.add_middleware(Guard, token=token)
    paths = [getattr(route, "path", "") for route in app.routes]
    app.add_middleware(Recorder, metrics=metrics, paths=paths)
    if token:
        schema = app.openapi()  # so that the docs page asks for it
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return app


def _with_example(example: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"content": {"application/json": {"example": example}}}}
