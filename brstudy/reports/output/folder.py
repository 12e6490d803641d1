"""Which files in a study's folder are ours, and where they go when the study changes."""

import os
import shutil
from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path

from brstudy.reports.output.earlier_page import move_page

PAGE = "report.html"
RUNS = "runs.csv"
TRIALS = "trials.csv"
BEST = "best.yaml"
CODE = "code.zip"  # the user's own code, as it ran
EARLIER = "earlier"
MANIFEST_COPY = ".study.json"  # with it, earlier results can be opened again
EXPORT_STAMP = ".exported"  # in a model's folder; it holds the digest of the model as exported
_OUTPUTS = ".outputs"  # lists what we wrote, so that nothing of the user's is ever touched


def remember_outputs(folder: Path, paths: Sequence[Path]) -> None:
    names = _outputs(folder) | {path.name for path in paths}
    (folder / _OUTPUTS).write_text("\n".join(sorted(names)), encoding="utf-8")


def set_outputs_aside(folder: Path, to_be_replaced: Collection[Path]) -> None:
    """Move the outputs and the saved models to `earlier/N`.

    `runs.csv` goes last, so that an interrupted move is taken up again. A model that is about to be
    replaced is copied instead, so that its readers always find one.
    """
    candidates = (folder / EARLIER / str(number) for number in count(1))
    earlier = next(each for each in candidates if not (each / RUNS).exists())
    earlier.mkdir(parents=True, exist_ok=True)
    models = [stamp.parent.name for stamp in folder.glob(f"model*/{EXPORT_STAMP}")]
    for name in (*_outputs(folder), *models, _OUTPUTS, RUNS):
        if folder / name in to_be_replaced:
            shutil.copytree(folder / name, earlier / name, dirs_exist_ok=True)
        elif name == PAGE and (folder / name).exists():
            move_page(folder / name, earlier)
        elif (folder / name).exists():
            (folder / name).rename(earlier / name)
    print(f"The earlier results were moved to {os.path.relpath(earlier)}.")


def remove_outputs(folder: Path) -> list[str]:
    """Remove the files that we wrote, and return the names of those that remain.

    Saved models, earlier results and files that the user may have edited remain.
    """
    if not folder.is_dir():
        return []
    for name in (*_outputs(folder), _OUTPUTS, RUNS):
        if (folder / name).is_file():
            (folder / name).unlink()
    remaining = sorted(os.listdir(folder))
    if not remaining:
        folder.rmdir()
    return remaining


def _outputs(folder: Path) -> set[str]:
    listing = folder / _OUTPUTS
    lines = listing.read_text("utf-8").splitlines() if listing.exists() else []
    return {Path(line).name for line in lines if line}
