import os
import re
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import requests

from brstudy.config.definition import define
from brstudy.features.pipeline import Pipeline
from brstudy.saved_models.model import Model
from brstudy.saved_models.model_file import Snapshot
from brstudy.saved_models.online_model import OnlineModel

ROOT = Path(__file__).parents[1]
BRSTUDY = [sys.executable, "-m", "brstudy"]
SMALL = ["dataset.n_samples=1500", "dataset.concept_length=500", "report=false", "workers=1"]
TIMINGS = ["samples_per_second", "cpu_seconds", "run_id"]


def cli(*arguments, cwd=None, ok=True, env=None):
    done = subprocess.run([*BRSTUDY, *arguments], cwd=cwd, env=env, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done


def model_config(name, *overrides):
    arguments = [f"model={name}", *(f"model.{override}" for override in overrides)]
    return define(arguments, ROOT).sweeps[0].base.config["model"]


def make_learner(config, schema, seed=0, features="none"):
    return Pipeline.from_config(config, {"kind": features}, schema, seed)


def probabilities_of(trace):
    """Return them with a row per sample."""
    return trace.outputs.read(range(len(trace.labels))).T


def scaled(learner):
    """A learner that is already built, behind the scaler."""
    return Pipeline(lambda _: learner, learner.schema)


def online_model(config, stream, seed=0, features="none"):
    """Untrained."""
    pipeline = make_learner(config, stream.schema, seed, features)
    return OnlineModel(Model(config, {"kind": features}, stream.encoder(), pipeline))


def same_state(one, other):
    """Of two models: all that would be saved."""
    return Snapshot.of(one._model).packed() == Snapshot.of(other._model).packed()


def flights_frame(n=600, seed=0):
    """Generated: labels that land out of order, one in twenty never, and some rows without any."""
    rng = np.random.default_rng(seed)
    due = pd.Timestamp("2024-03-01") + pd.to_timedelta(np.sort(rng.integers(n * 5, size=n)), "min")
    carrier, plane = rng.choice(list("ABC"), n), rng.integers(n * 2 // 3, size=n)
    distance, jam = rng.integers(100, 3000, n), np.sin(np.arange(n) / 40) > 0.5
    is_late = jam | (carrier == "A") & (distance > 1500) | (rng.random(n) < 0.05)
    frame = pd.DataFrame({"due": due, "landed": due + pd.to_timedelta(distance // 10, "min")})
    frame = frame.assign(
        carrier=carrier, plane=[f"N{number}" for number in plane], distance=distance
    )
    frame["status"] = np.where(is_late, "late", "on time")
    frame.loc[rng.random(n) < 0.05, "landed"] = pd.NaT
    frame.loc[(rng.random(n) < 0.03) & (frame.index < n - 1), "status"] = None
    return frame


def results(runs):
    return runs.drop(columns=TIMINGS)


def mlflow_client(directory):
    from mlflow import MlflowClient

    return MlflowClient(f"sqlite:///{directory}/mlruns/mlflow.db")


def mlflow_runs(client, name, kind=None):
    experiment = client.get_experiment_by_name(name)
    runs = client.search_runs([experiment.experiment_id], max_results=5000)
    return [run for run in runs if kind in (None, run.data.tags["brstudy.kind"])]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text), encoding="utf-8")


def activated():
    """The environment of a shell in which this interpreter is `python`."""
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def follow(page):
    """Executes a page's text. A block that opens with `# some/path.ext` is saved there."""
    output = ""
    blocks = re.findall(r"^```(sh|python|yaml)\n(.*?)^```", page, re.M | re.S)
    for language, code in blocks:
        if named := re.match(r"# ([\w/]+\.(py|yaml))\n", code):
            write(named[1], code)
            continue
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, env=activated(), capture_output=True, text=True)
        assert done.returncode == 0, code + done.stderr
        output += done.stdout
    return output


def events_frame(n=400, seed=0):
    """Generated readings whose concept reverses halfway."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "temp": rng.normal(20, 3, n).round(2),
            "load": rng.random(n).round(3),
            "site": rng.choice(["north", "south", "west"], n),
        }
    )
    hot = (frame["temp"] + 4 * frame["load"] > 22) ^ (np.arange(n) >= n // 2)
    return frame.assign(state=np.where(hot, "fault", "ok"))


def shops_frame(n_days=90, n_shops=12, seed=0):
    """Generated, in time order: all shops share each day's coin toss, which nothing predicts."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "day": np.repeat(pd.date_range("2023-11-20", periods=n_days), n_shops),
            "shop": np.tile([f"s{number}" for number in range(n_shops)], n_days),
            "temp": rng.normal(15, 5, n_days * n_shops).round(2),
            "state": np.repeat(rng.choice(["busy", "calm"], n_days), n_shops),
        }
    )


def panel_frame(n_times=120, n_machines=8, seed=0):
    """Generated, in time order: a machine is at fault when its own reading has just risen."""
    rng = np.random.default_rng(seed)
    steps = rng.normal(size=(n_times, n_machines))
    times = pd.date_range("2024-03-04", periods=n_times, freq="6h")
    return pd.DataFrame(
        {
            "time": np.repeat(times, n_machines),
            "machine": np.tile([f"m{number}" for number in range(n_machines)], n_times),
            "reading": (20 * np.arange(n_machines) + steps.cumsum(axis=0)).ravel().round(2),
            "state": np.where(steps.ravel() > 0, "fault", "ok"),
        }
    )


def sales_frame(n_days=60, seed=0):
    """Generated, in time order: three shops of very different sizes, each busy at the weekend."""
    rng = np.random.default_rng(seed)
    days = pd.Series(np.repeat(pd.date_range("2024-01-01", periods=n_days), 3))
    price = rng.normal(size=len(days)).round(2) + 0.0  # JSON would lose the sign of a -0.0
    sales = np.tile([1, 10, 100], n_days) * (20 + 10 * (days.dt.day_of_week > 4) - price)
    frame = pd.DataFrame({"day": days, "counted": days + pd.Timedelta(hours=36)}).astype(str)
    sales = (sales * rng.normal(1, 0.02, len(days))).round()
    return frame.assign(shop=np.tile(list("abc"), n_days), price=price, sales=sales)


def sorted_panel_frame(n_shops, n_weeks):
    """Generated: each week lists the shops from the smallest on, and each keeps its size."""
    weeks = pd.date_range("2024", periods=n_weeks, freq="7D").repeat(n_shops)
    sizes = np.tile(np.geomspace(10, 1000, n_shops), n_weeks)
    labels = sizes * np.random.default_rng(0).normal(1, 0.1, len(sizes))
    shops = np.tile([f"s{number}" for number in range(n_shops)], n_weeks)
    return pd.DataFrame({"week": weeks, "shop": shops, "label": labels})


def texts_and_labels(n=1000, seed=0, letters="abcdefghijklmnopqrstuvwxyz", space=" "):
    """Generated: eight words of 300, one of which is among the ten of the text's label."""
    rng = np.random.default_rng(seed)
    words = np.array(["".join(word) for word in rng.choice(list(letters), (320, 3))])
    labels = rng.integers(2, size=n)
    chosen = rng.integers(20, 320, (n, 8))
    chosen[np.arange(n), rng.integers(8, size=n)] = 10 * labels + rng.integers(10, size=n)
    return [space.join(row) for row in words[chosen]], np.array(["calm", "angry"])[labels]


def tosses_frame(n=1000, seed=0):
    """Generated: noise, with a coin toss as its label."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 4)).round(3), columns=list("abcd"))
    return frame.assign(state=rng.choice(["won", "lost"], n))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def answers(url):
    try:
        return requests.get(url, timeout=2).ok
    except requests.RequestException:
        return False


@contextmanager
def running(command, url=None, **options):
    """A process that is killed afterwards, with its children."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([str(word) for word in command], **quiet | options)
    try:
        if url:
            wait_for(lambda: answers(url))
        yield process
    finally:
        if process.poll() is None:
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()


# A user's learner whose faults the tests switch on.
FAULTY = """
    import ctypes, os, time
    from pathlib import Path
    from brstudy.learners.base import RowLearner

    class Faulty(RowLearner):
        def __init__(self, schema, seed=0, fault: str = "none", guess: int = 0, pause: float = 0):
            super().__init__(schema, seed)
            self.fault, self.guess, self.pause, self.seed = fault, guess, pause, seed

        def predict_one(self, x):
            print("a learner may print", end="\\r") if self.fault == "print" else None
            if self.pause:
                time.sleep(self.pause)
                self.pause = 0
            if self.fault == "raise" and self.seed == 1:
                raise RuntimeError("out of luck")
            if self.fault == "hang" and self.seed == 1:
                Path("hanging").touch()
                ctypes.PyDLL(None).sleep(10**6)  # holds the GIL, and leaves the core free
            if self.fault == "kill" and self.seed == 1:
                os.kill(os.getpid(), 9)
            if self.fault == "kill_once" and not Path("killed").exists():
                Path("killed").touch()
                os.kill(os.getpid(), 9)
            return self.guess

        def learn_one(self, x, y):
            pass
"""


def install_faulty(directory):
    write(directory / "faulty.py", FAULTY)
    write(directory / "conf/model/faulty.yaml", "_target_: faulty.Faulty\n")
