import os
import subprocess
import sys
import zipfile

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


def test_a_wheel_runs_a_study_caches_outside_itself_and_serves_no_stale_kernel(installed, here):
    environment = os.environ | {"PYTHONPATH": str(installed), "PYTHONDONTWRITEBYTECODE": "1"}

    def accuracy(*more):
        cli("+study=label_delay", "dataset=sine", "model=linear", *SMALL, *more, env=environment)
        return np.loadtxt("reports/label_delay/runs.csv", delimiter=",", skiprows=1, usecols=5)[0]

    files = set(installed.rglob("*"))
    before = accuracy("report=true")
    assert (here / "reports/label_delay/report.html").exists() and before > 0.6
    assert set(installed.rglob("*")) == files

    # The cached kernel lives in another file and only calls this one.
    helper = installed / "brstudy/kernels/linalg.py"
    helper.write_text(
        helper.read_text().replace("scores[c] > scores[best]", "scores[c] < scores[best]")
    )
    assert accuracy() == pytest.approx(1 - before, abs=0.01)
