"""The command line. Everything heavy is imported by the command that needs it."""

import argparse
import errno
import gc
import sqlite3
import sys
from collections.abc import Sequence
from pathlib import Path

from brstudy import __version__
from brstudy.config.catalog import GROUPS, config_files, description
from brstudy.errors import UserError, without_passwords
from brstudy.support.paths import REPORTS
from brstudy.support.words import counted, listed

SERVICE_PORT = 8000
USAGE = """\
Tracked hyperparameter studies of learners on drifting data streams.

  brstudy +study=delta_sensitivity                 run a study, or what is left of it
  brstudy +study=br_search study.n_trials=40       any key can be overridden
  brstudy +study=choose dataset=file dataset.path=my.csv dataset.target=label
  brstudy dataset=electricity model=br model.delta=7 seed=3
  brstudy OVERRIDES --cfg job                      show the config and run nothing
  brstudy report NAME                              rebuild a report from stored runs
  brstudy pack NAME [FILE] [--data]                a zip with which a co-author repeats a study
  brstudy delete NAME                              remove a study's runs and tables for good
  brstudy ui [--port 5000]                         the MLflow UI, on 127.0.0.1
  brstudy serve FOLDER [--port 8000]               a saved model that answers and keeps learning
  brstudy export FOLDER FILE                       what that service saw, for the next study
  brstudy list                                     datasets, models, studies, stored results
"""


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    for stream in (sys.stdout, sys.stderr):  # tables hold δ and ±
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(50_000)  # the default would spend a seventh of a short study on collecting
    try:
        _dispatch(arguments, Path.cwd())
    except UserError as error:
        return _fail(str(error))
    except (OSError, sqlite3.Error) as error:
        if getattr(error, "errno", None) == errno.ENOSPC or "disk is full" in str(error):
            return _fail("The disk is full. What is stored is intact: free some space and rerun.")
        return _fail(f"Cannot read or write the study's files: {error}")
    except KeyboardInterrupt:
        print("\nInterrupted. The same command finishes the rest.", file=sys.stderr)
        return 130
    gc.freeze()  # collecting the libraries' objects would add most of a second to the exit
    return 0


def _fail(message: str) -> int:
    print(f"Error: {without_passwords(message)}", file=sys.stderr)
    return 1


def _dispatch(arguments: Sequence[str], directory: Path) -> None:
    parser = argparse.ArgumentParser("brstudy", add_help=False, usage="see brstudy --help")
    parser.add_argument("words", nargs="*")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("-c", "--cfg", choices=["job"])
    parser.add_argument("--resolve", action="store_true")  # configs are always shown resolved
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("--port", type=int)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--state", type=Path)
    parser.add_argument("--data", action="store_true")
    options = parser.parse_intermixed_args(arguments)

    match options.words:
        case _ if options.help or not arguments:
            _help(directory)
        case _ if options.multirun:
            raise UserError("Instead of --multirun, give a grid: 'study.grid.model.delta=[2,5]'.")
        case ["pack", name, *files] if len(files) < 2:
            file = files[0] if files else f"{name}.zip"
            _pack(name, Path(file), options.data, directory)
        case ["pack", *_]:
            raise UserError("Name one stored study: brstudy pack NAME [FILE].")
        case _ if options.data:
            raise UserError("--data belongs to `brstudy pack`.")
        case ["serve", folder]:
            from brstudy.server.main import serve
            from brstudy.server.state_folder import StateFolder

            port = SERVICE_PORT if options.port is None else options.port
            serve(StateFolder.of(Path(folder), options.state), options.host, port, directory)
        case ["serve", *_]:
            raise UserError("Name one saved model: brstudy serve FOLDER.")
        case ["export", folder, file]:
            from brstudy.server.export import export
            from brstudy.server.state_folder import StateFolder

            export(StateFolder.of(Path(folder), options.state), Path(file))
        case ["export", *_]:
            raise UserError("Name a served model and a new file: brstudy export FOLDER FILE.")
        case _ if options.state or options.host != parser.get_default("host"):
            raise UserError("--host and --state belong to `brstudy serve`.")
        case ["list"]:
            _list(directory)
        case ["ui"]:
            from brstudy.tracking.ui import PORT, serve_ui

            serve_ui(directory, options.port or PORT)
        case ["report", name]:
            from brstudy.api import publish

            publish(name, directory)
        case ["report", *_]:
            raise UserError("Name one stored study: brstudy report NAME.")
        case ["delete", name]:
            _delete(name, directory)
        case ["delete", *_]:
            raise UserError("Name one stored study: brstudy delete NAME.")
        case overrides if options.cfg:
            import yaml

            from brstudy.api import defined

            with defined(overrides, directory) as definition:
                text = yaml.safe_dump(definition.config, sort_keys=False, allow_unicode=True)
            print(text, end="")
        case overrides:
            from brstudy.api import execute_study

            execute_study(overrides, directory)


def _pack(name: str, file: Path, with_data: bool, directory: Path) -> None:
    from brstudy.reports.output.packing import pack
    from brstudy.reports.results import load_study

    notes = pack(load_study(name, directory), file, with_data)
    print(f"Packed {name} into {file}.", *notes)


def _delete(name: str, directory: Path) -> None:
    from brstudy.reports.output.deleting import delete_study

    remaining = delete_study(name, directory)
    print(f"Deleted the study {name}.")
    if remaining:
        print(f"Left in {REPORTS}/{name}, since they may hold your own work: {listed(remaining)}.")


def _help(directory: Path) -> None:
    print(USAGE)
    print("Configuration groups (choose with group=option, a study with +study=option):\n")
    for group in ("study", *GROUPS):
        print(f"  {group}: {', '.join(config_files(group, directory))}")
    print("\n`serve` also takes --host, and like `export`, --state FOLDER.")
    print("Top-level keys: name, seed, workers, report, reuse. `--cfg job` lists every key.")


def _list(directory: Path) -> None:
    from brstudy.tracking.base import KIND
    from brstudy.tracking.stores import has_store, open_store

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
