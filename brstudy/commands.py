"""The named commands, with their arguments and their help. Each imports what it needs."""

import argparse
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from brstudy.config.catalog import config_files, description
from brstudy.errors import UserError
from brstudy.support.paths import REPORTS
from brstudy.support.words import capital, counted, listed

if TYPE_CHECKING:
    from brstudy.server.state_folder import StateFolder

SERVICE_PORT = 8000
Options = argparse.Namespace  # a command's arguments, and the working `directory`
Argument = tuple[str, dict[str, Any]]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{capital(message)}. {capital(' '.join(self.format_usage().split()))}")


class Command(NamedTuple):
    """Its function's docstring is its help."""

    name: str
    function: Callable[[Options], None]
    arguments: Sequence[Argument]

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    def run(self, words: Sequence[str], directory: Path) -> None:
        parser = _Parser(f"brstudy {self.name}", description=self.function.__doc__)
        for name, settings in self.arguments:
            parser.add_argument(name, **settings)
        self.function(parser.parse_intermixed_args(words, Options(directory=directory)))


COMMANDS: dict[str, Command] = {}


def _command(name: str, *arguments: Argument) -> Callable[[Callable[[Options], None]], Command]:
    return lambda function: COMMANDS.setdefault(name, Command(name, function, arguments))


def _argument(name: str, words: str, **settings: Any) -> Argument:
    if not (name.startswith("-") or "choices" in settings):
        settings["metavar"] = name.upper()
    return name, settings | {"help": words}


_STUDY = _argument("name", "a stored study, as `brstudy list` names it")
_STATE = _argument("--state", "the service's state, unless it is in the usual place", type=Path)
_SERVICE = _argument("folder", "the saved model with which the service began", type=Path), _STATE


@_command("report", _STUDY)
def _report(options: Options) -> None:
    """Rebuild a study's report from its stored runs."""
    from brstudy.api import publish

    publish(options.name, options.directory)


@_command(
    "pack",
    _STUDY,
    _argument("file", "the zip file to write; by default NAME.zip", nargs="?", type=Path),
    _argument("--data", "put your data files in too", action="store_true"),
)
def _pack(options: Options) -> None:
    """Write a zip file with which a co-author repeats a study."""
    from brstudy.reports.output.packing import pack
    from brstudy.reports.results import load_study

    file = options.file or Path(f"{options.name}.zip")
    notes = pack(load_study(options.name, options.directory), file, options.data)
    print(f"Packed {options.name} into {file}.", *notes)


@_command("delete", _STUDY)
def _delete(options: Options) -> None:
    """Remove a study's runs and tables for good."""
    from brstudy.reports.output.deleting import delete_study

    name = options.name
    remaining = delete_study(name, options.directory)
    print(f"Deleted the study {name}.")
    if remaining:
        print(f"Left in {REPORTS}/{name}, since they may hold your own work: {listed(remaining)}.")


@_command("list")
def _list(options: Options) -> None:
    """List the datasets, models, studies and stored results."""
    from brstudy.tracking.base import KIND
    from brstudy.tracking.stores import has_store, open_store

    directory = options.directory
    for title, group in (("Datasets", "dataset"), ("Models", "model"), ("Studies", "study")):
        print(f"{title}:")
        for name, path in config_files(group, directory).items():
            print(f"  {name:<19} {description(path)}".rstrip())
        print()
    store = open_store(directory) if has_store(directory) else None
    if store is None or not (names := store.names()):
        print("Stored: nothing yet")
        return
    print("Stored:")
    for name in names:
        if experiment := store.find(name):
            n_runs = sum(run.tags.get(KIND) == "run" for run in experiment.runs())
            print(f"  {name:<19} {counted(n_runs, 'run')}")


@_command("ui", _argument("--port", "by default 5000", type=int))
def _ui(options: Options) -> None:
    """Open the MLflow UI, on 127.0.0.1."""
    from brstudy.tracking.ui import PORT, serve_ui

    serve_ui(options.directory, options.port or PORT)


@_command(
    "predict",
    _argument("folder", "a saved model", type=Path),
    _argument("in", "a file, folder or glob, in any format that a study reads"),
    _argument("out", "a new .csv or .parquet file", type=Path),
    _argument(
        "setting",
        "dataset.encoding, .separator, .decimal, .date_order, .header or .member, as in "
        "dataset.decimal=comma",
        nargs="*",
        default=[],
    ),
)
def _predict(options: Options) -> None:
    """Write a saved model's answers for a file.

    Each row is answered as if it were the next, and the model stays as it is. OUT has the file's
    ids, times and other columns that are no features, the prediction, and the probabilities or the
    interval.
    """
    from brstudy.saved_models.predicting import predict_file

    predict_file(options.folder, getattr(options, "in"), options.out, options.setting)


@_command(
    "serve",
    *_SERVICE,
    _argument("--port", f"by default {SERVICE_PORT}", type=int, default=SERVICE_PORT),
    _argument("--host", "by default 127.0.0.1; any other needs a token", default="127.0.0.1"),
)
def _serve(options: Options) -> None:
    """Serve a saved model, which answers over HTTP and keeps learning.

    The same command goes on after a stop or a crash. With a secret in the environment variable
    BRSTUDY_TOKEN, clients must send it; behind a proxy they always must.
    """
    from brstudy.server.main import serve

    serve(_state(options), options.host, options.port, options.directory)


@_command("export", *_SERVICE, _argument("file", "a new .parquet or .csv file", type=Path))
def _export(options: Options) -> None:
    """Write what a service has seen to a file, and print the command that chooses anew."""
    from brstudy.server.export import export

    export(_state(options), options.file)


@_command("challenge", *_SERVICE, _argument("new", "the saved model to enter", type=Path))
def _challenge(options: Options) -> None:
    """Enter a saved model beside a service's champion.

    It learns what the service has seen and its own study has not, and then follows the traffic
    unseen. /status gives its margin. It takes the place of any earlier challenger.
    """
    from brstudy.server.replacing import challenge

    challenge(_state(options), options.new)


@_command("promote", *_SERVICE)
def _promote(options: Options) -> None:
    """Let a service's challenger answer.

    The champion becomes the predecessor and keeps up, in the place of any earlier one.
    """
    from brstudy.server.replacing import change_roles

    change_roles(_state(options), "promote")


@_command("rollback", *_SERVICE)
def _rollback(options: Options) -> None:
    """Let a service's predecessor answer again.

    The champion becomes the challenger, unless there is one.
    """
    from brstudy.server.replacing import change_roles

    change_roles(_state(options), "rollback")


@_command(
    "retire", *_SERVICE, _argument("role", "which one", choices=["challenger", "predecessor"])
)
def _retire(options: Options) -> None:
    """Remove a service's challenger or predecessor for good."""
    from brstudy.server.replacing import change_roles

    change_roles(_state(options), "retire", options.role)


@_command("backup", *_SERVICE, _argument("copy", "a new folder", type=Path))
def _backup(options: Options) -> None:
    """Copy a service's state, also while it runs.

    To go on from the copy, give it to `serve` as --state.
    """
    from brstudy.server.backup import back_up

    back_up(_state(options), options.copy)


def _state(options: Options) -> "StateFolder":
    from brstudy.server.state_folder import StateFolder

    return StateFolder.of(options.folder, options.state)
