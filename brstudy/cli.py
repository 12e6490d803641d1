"""The command line. Everything heavy is imported by the command that needs it."""

import argparse
import errno
import gc
import sqlite3
import sys
from collections.abc import Sequence
from pathlib import Path

from brstudy import __version__
from brstudy.commands import COMMANDS
from brstudy.config.catalog import GROUPS, config_files
from brstudy.errors import UserError, without_passwords

USAGE = """\
Tracked hyperparameter studies of learners on drifting data streams.

  brstudy +study=delta_sensitivity                 run a study, or what is left of it
  brstudy +study=br_search study.n_trials=40       any key can be overridden
  brstudy +study=choose dataset=file dataset.path=my.csv dataset.target=label
  brstudy dataset=electricity model=br model.delta=7 seed=3
  brstudy OVERRIDES --cfg job                      show the config and run nothing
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
    if arguments and arguments[0] in COMMANDS:
        COMMANDS[arguments[0]].run(arguments[1:], directory)
        return
    parser = argparse.ArgumentParser("brstudy", add_help=False, usage="see brstudy --help")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("-c", "--cfg", choices=["job"])
    parser.add_argument("--resolve", action="store_true")  # configs are always shown resolved
    parser.add_argument("-m", "--multirun", action="store_true")
    options = parser.parse_intermixed_args(arguments)

    if options.help or not arguments:
        _help(directory)
    elif options.multirun:
        raise UserError("Instead of --multirun, give a grid: 'study.grid.model.delta=[2,5]'.")
    elif options.cfg:
        import yaml

        from brstudy.api import defined

        with defined(options.overrides, directory) as definition:
            text = yaml.safe_dump(definition.config, sort_keys=False, allow_unicode=True)
        print(text, end="")
    else:
        from brstudy.api import execute_study

        execute_study(options.overrides, directory)


def _help(directory: Path) -> None:
    print(USAGE)
    print("Commands, each with its own --help:\n")
    for command in COMMANDS.values():
        print(f"  {command.name:<10} {command.summary}")
    print("\nConfiguration groups (choose with group=option, a study with +study=option):\n")
    for group in ("study", *GROUPS):
        print(f"  {group}: {', '.join(config_files(group, directory))}")
    print("\nTop-level keys: name, seed, workers, report, reuse. `--cfg job` lists every key.")
