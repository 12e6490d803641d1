"""A saved model's folder. It is an MLflow model, written here because importing MLflow is slow."""

import io
import json
import platform
import zipfile
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from brstudy.errors import UserError
from brstudy.saved_models.answer_forms import form_of
from brstudy.saved_models.examples import example_row
from brstudy.saved_models.model_file import MODEL_FILE, outline_of
from brstudy.support.building import resolve, settings_of
from brstudy.support.files import remove_unfinished, write_whole
from brstudy.support.paths import PACKAGE
from brstudy.tabular.columns import CategoryColumn
from brstudy.tabular.encoder import Encoder, Feature

_LOADER = "brstudy_model"
# brstudy's own source travels in the folder: the name on PyPI is not ours.
_REQUIREMENTS = (
    "mlflow",
    "annotated-types",
    "babel",
    "filelock",
    "llvmlite",
    "numba",
    "numpy",
    "pandas",
    "platformdirs",
    "pyarrow",
    "pydantic",
    "pyyaml",
    "scipy",
)
_LABEL_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}


def model_files(packed: bytes) -> dict[str, bytes]:
    """Return the folder's files by their paths.

    They are in the order in which to write them, since `MLmodel` says that all are there.
    """
    config, _, encoder = outline_of(packed)
    names = [*_REQUIREMENTS, *resolve(config["_target_"]).libraries(settings_of(config))]
    requirements = [_pinned(name) for name in names]
    python = platform.python_version()
    example = example_row(encoder)
    table = {"columns": list(example), "data": [list(example.values())]}
    texts = {
        "requirements.txt": "\n".join(requirements) + "\n",
        "python_env.yaml": yaml.safe_dump(
            {
                "python": python,
                "build_dependencies": ["pip", "setuptools", "wheel"],
                "dependencies": ["-r requirements.txt"],
            }
        ),
        "conda.yaml": yaml.safe_dump(
            {
                "name": "mlflow-env",
                "channels": ["conda-forge"],
                "dependencies": [f"python={python}", "pip", {"pip": requirements}],
            }
        ),
        "input_example.json": json.dumps(table),
        "serving_input_example.json": json.dumps({"dataframe_split": table}),
        "MLmodel": yaml.safe_dump(_description(encoder)),
    }
    return {
        f"code/{_LOADER}.py": Path(__file__).with_name("mlflow_loader.py").read_bytes(),
        "code/brstudy.zip": _source_archive(),
        MODEL_FILE: packed,
        **{name: text.encode() for name, text in texts.items()},
    }


def write_model(folder: Path, packed: bytes) -> None:
    """Write a model's folder. Writers take turns, and each file appears whole."""
    files = model_files(packed)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        _refuse_foreign_files(folder, [name for name in files if name != MODEL_FILE])
        for name, content in files.items():
            path = folder / name
            remove_unfinished(path)
            if not (path.is_file() and path.read_bytes() == content):
                write_whole(path, content)


def _refuse_foreign_files(folder: Path, names: list[str]) -> None:
    description = folder / "MLmodel"
    is_ours = (folder / f"code/{_LOADER}.py").exists() or (
        description.is_file() and b"brstudy" in description.read_bytes()
    )
    if is_ours:
        return
    if found := [name for name in names if (folder / name).exists()]:
        raise UserError(f"Saving would replace {folder / found[0]}. Give the model its own folder.")


def _description(encoder: Encoder) -> dict[str, Any]:
    inputs = [
        {"name": column.name, "type": _input_type(column), "required": not column.optional}
        for column in encoder.features
    ]
    reads_clock = bool(encoder.clock and encoder.clock.required)
    inputs += [
        {"name": column.name, "type": "any", "required": reads_clock}
        for column in encoder.clock_columns
    ]
    form = form_of(encoder.target)
    outputs = [{"type": _LABEL_TYPES[type(form.example_label)], "required": True}]
    params = [{"name": form.parameter, "type": "boolean", "default": False, "shape": None}]
    flavor = {
        "loader_module": _LOADER,
        "code": "code",
        "data": MODEL_FILE,
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
        "python_version": platform.python_version(),
    }
    return {
        "flavors": {"python_function": flavor},
        "mlflow_version": version("mlflow"),
        "saved_input_example_info": {
            "artifact_path": "input_example.json",
            "serving_input_path": "serving_input_example.json",
            "type": "dataframe",
            "pandas_orient": "split",
        },
        "signature": {
            "inputs": json.dumps(inputs),
            "outputs": json.dumps(outputs),
            "params": json.dumps(params),
        },
    }


def _input_type(column: Feature) -> str:
    """Return the column's type for MLflow, which leaves the reading of cells to the encoder.

    As a double, MLflow would refuse 29 and "30,5".
    """
    needs_text = isinstance(column, CategoryColumn) and column.vocabulary.needs_text
    return "string" if needs_text else "any"


@cache
def _pinned(package: str) -> str:
    return f"{package}=={version(package)}"


@cache
def _source_archive() -> bytes:
    """Return brstudy's source as a zip file without dates, so that it gives the same bytes."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for path in sorted(PACKAGE.rglob("*.py")):
            entry = zipfile.ZipInfo(path.relative_to(PACKAGE.parent).as_posix())
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return file.getvalue()
