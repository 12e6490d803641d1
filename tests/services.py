"""Services within the tests' own process, since a new one would take seconds to start."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import requests
import uvicorn
from helpers import make_learner

from brstudy.evaluation.prequential import Prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.saved_models.model import Model, Origin
from brstudy.saved_models.model_file import read_model
from brstudy.saved_models.online_model import OnlineModel
from brstudy.server.app import new_app
from brstudy.server.replacing import challenge, change_roles
from brstudy.server.scoreboard import Scoreboard
from brstudy.server.service import Service
from brstudy.server.state_folder import StateFolder
from brstudy.streams.base import FILE_STREAM
from brstudy.support.building import build


def trained(config, features="none", **dataset):
    """A model as a study of a file would save it."""
    dataset = {"_target_": FILE_STREAM, **dataset}
    stream = build(dataset)
    pipeline = make_learner(config, stream.schema, 0, features)
    run = Prequential(pipeline, stream, 0, TrainerSettings(), may_be_saved=True)
    run.finish(learn_all=True)
    return OnlineModel(Model.of_run(run, config, {"kind": features}, Origin("study", {}, dataset)))


def new_folder(directory, model):
    model.save(directory / "model")
    folder = StateFolder.of(directory / "model", None)
    with folder.held():
        Service(folder).close()
    return folder


def enter(folder, model, name="new"):
    """Challenge a service that is not running."""
    model.save(folder.source.with_name(name))
    challenge(folder, folder.source.with_name(name))


def take_over(folder, model):
    enter(folder, model)
    change_roles(folder, "promote")


def scoreboard_of(folder):
    return Scoreboard(folder, read_model(folder.model).pipeline.schema.target)


def recent_of(service):
    return scoreboard_of(service.folder).recent(service.model.encoder)


@contextmanager
def client_of(service, token=None):
    """Serve from a thread."""
    app = new_app(service, scoreboard_of(service.folder), token, None)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        port = listener.getsockname()[1]
        url = f"http://127.0.0.1:{port}"
        pool.submit(server.run, [listener])
        try:
            yield SimpleNamespace(
                port=port,
                get=lambda path: requests.get(f"{url}/{path}", timeout=300),
                post=lambda path, json: requests.post(f"{url}/{path}", json=json, timeout=300),
            )
        finally:
            server.should_exit = True
