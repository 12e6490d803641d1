import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from user_imports import forgetting_imports

# Only tests that ask for the public data see it. The new name reaches xdist's workers.
REAL_DATA = os.environ.setdefault("TESTS_DATA_DIR", os.environ.pop("BRSTUDY_DATA_DIR", ""))
for variable in ("MLFLOW_TRACKING_URI", "BRSTUDY_OPTUNA_STORAGE"):
    os.environ.pop(variable, None)
os.environ |= {
    "BRSTUDY_CACHE_DIR": str(Path(__file__).parents[1] / ".pytest_cache" / "brstudy"),
    "BRSTUDY_CHECK_CALLS": "1",  # a kernel refuses arguments of other types than its first
    "BRSTUDY_DATA_URL": "http://127.0.0.1:9",  # nothing listens there: no test leaves the machine
    # CapyMOA's defaults, less Java's second compiler, whose work a short run never earns back.
    "CAPYMOA_JVM_ARGS": "-Xmx8g -Xss10M -XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")
gc.set_threshold(50_000)  # with every library loaded, a full collection takes about a second


@pytest.fixture
def real_data(monkeypatch):
    if not REAL_DATA:
        pytest.skip("BRSTUDY_DATA_DIR does not name a folder with the public datasets")
    monkeypatch.setenv("BRSTUDY_DATA_DIR", REAL_DATA)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory, as a new user has."""
    monkeypatch.chdir(tmp_path)
    with forgetting_imports(tmp_path):
        yield tmp_path


@pytest.fixture
def copied(stored, here):
    """A working directory with a copy of the store that the module's `stored` made."""
    shutil.copytree(stored / "mlruns", here / "mlruns")
    return here
