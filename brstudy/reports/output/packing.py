"""Packs what somebody else needs to repeat a stored study into one zip file."""

import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from brstudy.errors import UserError
from brstudy.reports.results import StudyResults
from brstudy.reports.tables import write_csv
from brstudy.study.manifest import Recipe
from brstudy.support.cells import is_cell, pickle_of
from brstudy.support.command_line import shell_command
from brstudy.support.files import replacing
from brstudy.tracking.stores import cells_folder

_README = """\
This folder repeats the study "{name}". Its first results are in expected/runs.csv.

Use Python {python}, and install brstudy {brstudy}. Then, in this folder:

    pip install -r requirements.txt
    sh run.sh

The folder holds code, which that command runs.
"""


def pack(study: StudyResults, file: Path, with_data: bool) -> list[str]:
    """Write the zip file, and return what the user should know about the data."""
    recipe = study.manifest.recipe
    if recipe is None:
        raise UserError(f"'{study.name}' was stored without its code. Run its command once more.")
    if file.exists():
        raise UserError(f"{file} exists. Name another file.")
    moves = _moves(recipe, cells_folder(study.directory))
    data: dict[str, Path] = {}
    for pattern in recipe.data:
        data |= _data_files(pattern, moves)
    contents = stored_sources(study) | _pickles(study, recipe) | _instructions(study, recipe, moves)
    for path, name in recipe.configs.items():
        text = _stored(study, name).decode()
        contents[moves.get(path, path)] = _moved(text, moves).encode()
    if data and not with_data:
        places = "".join(f"    {place}\n" for place in data)
        contents["README.txt"] += f"\nThe data is not included. Put it here:\n\n{places}".encode()

    write_zip(file, contents | data if with_data else contents)
    if not with_data:
        return ["Your data is not in it. To include that, add --data."] if data else []
    changed = [path for path in data.values() if 1000 * path.stat().st_mtime > study.latest_end_ms]
    ours = cells_folder(study.directory)
    return [
        f"{path} was modified after the study's last run."
        for path in changed
        if not path.absolute().is_relative_to(ours)
    ]


def write_zip(file: Path, contents: Mapping[str, bytes | Path]) -> None:
    options: dict[str, Any] = {"compression": zipfile.ZIP_DEFLATED, "strict_timestamps": False}
    with replacing(file) as unfinished, zipfile.ZipFile(unfinished, "w", **options) as archive:
        for place, content in contents.items():
            if isinstance(content, Path):
                archive.write(content, place)
            else:
                archive.writestr(place, content)


def stored_sources(study: StudyResults) -> dict[str, bytes]:
    """Return the user's code as it ran, by its path."""
    sources = study.manifest.recipe.sources if study.manifest.recipe else {}
    return {path: _stored(study, name) for path, name in sources.items() if _is_inside(path)}


def _stored(study: StudyResults, name: str) -> bytes:
    content = study.experiment.read(name) if _is_inside(name) else None
    if content is None:
        raise UserError(f"The store has lost {Path(name).name}. Run the study's command once more.")
    return content


def _pickles(study: StudyResults, recipe: Recipe) -> dict[str, bytes]:
    folder = cells_folder(study.directory)
    files = [pickle_of(folder / path) for path in recipe.sources if is_cell(Path(path).stem)]
    if lost := [file for file in files if not file.exists()]:
        raise UserError(f"{lost[0]} is not here. Pack the study in the folder where it ran.")
    return {file.name: file.read_bytes() for file in files}


def _instructions(study: StudyResults, recipe: Recipe, moves: dict[str, str]) -> dict[str, bytes]:
    versions = dict(recipe.versions)
    own = {name: versions.pop(name) for name in ("python", "brstudy")}
    pins = [f"{name}=={version.partition('+')[0]}\n" for name, version in sorted(versions.items())]
    arguments = [_moved(argument, moves) for argument in recipe.arguments]
    if any(argument.startswith("executor") or '"executor' in argument for argument in arguments):
        arguments += ["executor=local", "executor.address=null"]
    with TemporaryDirectory() as folder:
        runs = Path(folder, "runs.csv")
        write_csv(study.runs_table(), runs)
        return {
            "README.txt": _README.format(name=study.name, **own).encode(),
            "requirements.txt": "".join(pins).encode(),
            "run.sh": f"{shell_command(arguments)}\n".encode(),
            "expected/runs.csv": runs.read_bytes(),
        }


def _moves(recipe: Recipe, cells: Path) -> dict[str, str]:
    """Return a new path for each one that leads out of the working directory or into the store."""
    moves = {}
    for path in recipe.configs:
        if not _is_inside(path):
            moves[path] = f"studies/{Path(path).name}"
    for number, path in enumerate(recipe.data, 1):
        if not _is_inside(path) or Path(path).absolute().is_relative_to(cells):
            moves[path] = f"data/{number}/{Path(path).relative_to(_base_folder(path)).as_posix()}"
    return moves


def _moved(text: str, moves: dict[str, str]) -> str:
    for old in sorted(moves, key=len, reverse=True):
        text = text.replace(old, moves[old]).replace(json.dumps(old), json.dumps(moves[old]))
    return text


def _data_files(pattern: str, moves: dict[str, str]) -> dict[str, Path]:
    """Return the files that match the pattern, by their paths in the zip file."""
    from brstudy.streams.files.sources import matching_paths

    base = _base_folder(pattern)
    place = _base_folder(moves.get(pattern, pattern))
    files = {}
    for match in matching_paths(pattern):
        paths = sorted(match.rglob("*")) if match.is_dir() else [match]
        for path in paths:
            if path.is_file():
                files[(place / os.path.relpath(path, base.expanduser())).as_posix()] = path
    return files


def _base_folder(pattern: str) -> Path:
    """Return the deepest folder that holds all that the pattern matches."""
    return next(each for each in Path(pattern).parents if not set(str(each)) & set("*?["))


def _is_inside(path: str) -> bool:
    return not (Path(path).is_absolute() or path.startswith("~") or ".." in Path(path).parts)
