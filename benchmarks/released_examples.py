"""Runs a released manual's examples and notebooks, with the upgrade steps, against today's code.

Give the commit; the default is the first release. It needs the checkout's history.
"""

import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import tests_path  # noqa: F401
from helpers import ROOT, follow

SMALL = "dataset.n_samples=1500 study.seeds=2 model.width=16"
NOTEBOOKS = {
    "run": "",
    "sensitivity": "+study=delta_sensitivity dataset=led",
    "search": "+study=br_search dataset=led study.n_trials=6",
    "comparison": "study.models=[br,linear] study.datasets=[led,sine]",
    "ablation": "study.models=[br,rls]",
    "drift_types": "study.models=[br,linear] study.datasets=[sea,regions]",
    "choose": "+study=choose study.models=[br,linear] study.n_trials=2",
}
# The changelog's one step that these examples need: a request names its time.
UPGRADE = {'{"temp": ': '{"time": "2024-07-04 00:00", "temp": '}


def upgraded(page):
    for old, new in UPGRADE.items():
        page = page.replace(old, new)
    return page


def released(commit, path):
    return subprocess.check_output(["git", "show", f"{commit}:{path}"], cwd=ROOT, text=True)


def main(commit="e9fec0c"):
    for page in ("docs/tutorial.md", "docs/architecture.md"):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            follow(upgraded(released(commit, page)))
        print(f"{page}: every block ran", flush=True)
    for name, arguments in NOTEBOOKS.items():
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            Path("notebooks").mkdir()
            Path("notebooks/old.ipynb").write_text(released(commit, f"notebooks/{name}.ipynb"))
            words = [*arguments.split(), *SMALL.split(), "study.notebook=old"]
            subprocess.run(
                [sys.executable, "-m", "brstudy", *words], check=True, capture_output=True
            )
        print(f"notebooks/{name}.ipynb: it made its report", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
