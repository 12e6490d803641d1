import os
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, SMALL, cli


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel's files, in a folder that stands for site-packages."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site-packages")
    return folder / "site-packages"


def accuracy_of_a_study(installed, directory, *more):
    environment = os.environ | {"PYTHONPATH": str(installed), "PYTHONDONTWRITEBYTECODE": "1"}
    study = ["+study=label_delay", "dataset=sine", "model=linear", *SMALL, *more]
    cli(*study, cwd=directory, env=environment)
    runs = directory / "reports/label_delay/runs.csv"
    return np.loadtxt(runs, delimiter=",", skiprows=1, usecols=5)[0]


@pytest.fixture(scope="module")
def first_study(installed, tmp_path_factory):
    """The wheel's first study, with the installed files before and after it."""
    study = SimpleNamespace(directory=tmp_path_factory.mktemp("first"))
    study.files_before = set(installed.rglob("*"))
    study.accuracy = accuracy_of_a_study(installed, study.directory, "report=true")
    study.files_after = set(installed.rglob("*"))
    return study


def test_a_wheel_runs_a_study_with_its_report(first_study):
    assert (first_study.directory / "reports/label_delay/report.html").exists()
    assert first_study.accuracy > 0.6


def test_a_wheel_caches_outside_itself(first_study):
    assert first_study.files_after == first_study.files_before


PREDICT = """
import numpy as np
from brstudy.learners.linear import Linear
from brstudy.schema import Schema
print(Linear(Schema(1, 2)).test_then_train(np.ones((9, 1)), np.ones(9, int))[-1])
"""


def test_an_edited_wheel_serves_no_stale_kernel(installed, first_study, here):
    def prediction():
        environment = os.environ | {"PYTHONPATH": str(installed)}
        return int(subprocess.check_output([sys.executable, "-B", "-c", PREDICT], env=environment))

    assert prediction() == 1
    # The cached kernel lives in another file and only calls this one.
    helper = installed / "brstudy/kernels/linalg.py"
    helper.write_text(
        helper.read_text().replace("scores[c] > scores[best]", "scores[c] < scores[best]")
    )
    assert prediction() == 0
