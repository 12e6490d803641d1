"""A model in service. Name the parts to run, or none for all of them.

`drill`, `alarms` and `files` need the tutorial's `flights.csv.gz`, in BRSTUDY_DATA_DIR. `upgrade`
and `challenged` run earlier releases, and so need the checkout's history.
"""

import io
import math
import os
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import tests_path  # noqa: F401
from helpers import BRSTUDY, ROOT
from replay import Client, Server, replay_in_process, replay_with_kills, requests_in_time_order

import brstudy
from brstudy.saved_models.model_file import read_model
from brstudy.server.entries import Asked, Cursor, Told
from brstudy.server.member import Member
from brstudy.streams.public import Weather

PORT = 8741
N_STUDIED = 9_000  # of Weather's rows; the model meets the others in service
JANUARY = ["dataset=file", "dataset.path=january.csv", "dataset.target=late"]
JANUARY += ["dataset.label_time=landed"]


def saved_abr(*dataset, name="adhoc"):
    study = "model=abr", "study.save_model=true", "report=false", f"name={name}"
    with redirect_stdout(None):
        brstudy.run_study(*study, *dataset)
    return Path("reports", name, "model")


def weather():
    """The saved model's folder, and the rows with their labels."""
    (stream := Weather()).load()
    X, y = stream.arrays()
    samples = list(zip(pd.DataFrame(X).add_prefix("x").to_dict("records"), y.tolist(), strict=True))
    return saved_abr("dataset=weather", f"trainer.max_samples={N_STUDIED}"), samples


def rows():
    """The rivals take turns on short stretches, so the machine's moods hit them alike."""
    from river.forest import ARFClassifier

    folder, samples = weather()
    forest, first, second = ARFClassifier(seed=0), *map(brstudy.load_model, [folder] * 2)
    for row, label in samples[:N_STUDIED]:
        forest.learn_one(row, label)
    first.predict(samples[0][0])
    steps = {
        "River's forest": lambda row, y: (forest.predict_one(row), forest.learn_one(row, y)),
        "predict and learn": lambda row, y: (first.predict(row), first.learn(row, y)),
        "ask and tell": lambda row, y: (second.ask(row, 0), second.tell(0, y)),
        "learn alone": lambda row, y: third.learn(row, y),
    }
    third, seconds = brstudy.load_model(folder), dict.fromkeys(steps, 0.0)
    for start in range(N_STUDIED, len(samples), 250):
        for name, step in steps.items():
            began = time.perf_counter()
            for row, label in samples[start : start + 250]:
                step(row, label)
            seconds[name] += time.perf_counter() - began
    for name, own in seconds.items():
        each = 1e6 * own / (len(samples) - N_STUDIED)
        print(f"{name}: {each:.0f} µs a row, {own / next(iter(seconds.values())):.2f} times")


def memory():
    """A million calls; one label in ten never comes, so rows expire."""
    folder, samples = weather()
    model = brstudy.load_model(folder)
    model.max_waiting = 1000
    for number in range(530_000):
        row, label = samples[number % len(samples)]
        model.ask(row, number)
        if number % 10:
            model.tell(number, label)
        if number % 100_000 == 29_999:
            print(f"after {number + 1:,} rows: {psutil.Process().memory_info().rss / 1e6:.0f} MB")


def peer():
    """A FastAPI endpoint that only commits its body, as durably as the service does."""
    import uvicorn
    from fastapi import FastAPI, Request

    app, db = FastAPI(), sqlite3.connect("peer.db")
    db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE bodies (body BLOB)")

    @app.post("/{kind}")
    async def store(request: Request):
        with db:
            db.execute("INSERT INTO bodies VALUES (?)", [await request.body()])
        return {}

    uvicorn.run(app, port=PORT + 1, log_level="warning", access_log=False)


def single_rows(samples, prefix=""):
    for number, (row, label) in enumerate(samples):
        yield "ask", {"rows": [row], "ids": [f"{prefix}{number}"]}
        yield "tell", {"ids": [f"{prefix}{number}"], "labels": [label]}


def rates(clients, bodies):
    """The requests a second of each client. They take turns on short stretches."""
    seconds = np.zeros(len(clients))
    for start in range(0, len(bodies), 500):
        for place, client in enumerate(clients):
            began = time.perf_counter()
            for body in bodies[start : start + 500]:
                client.send(*body)
            seconds[place] += time.perf_counter() - began
    return len(bodies) / seconds


def requests():
    folder, samples = weather()
    bodies = list(single_rows(samples[N_STUDIED:]))
    other = subprocess.Popen([sys.executable, __file__, "--peer"])
    clients = [Client(PORT), Client(PORT + 1)]
    try:
        with Server(folder, PORT):
            for client in clients:
                client.send(*bodies[0])
            ours, theirs = rates(clients, bodies[1:])
    finally:
        other.kill()
    print(f"{ours:,.0f} requests a second, the peer {theirs:,.0f}: {ours / theirs:.2f} of its rate")


def clients():
    folder, samples = weather()

    def work(number):
        client = Client(PORT)
        for body in single_rows(samples[N_STUDIED + number :: 4], f"{number}-"):
            client.send(*body)

    with Server(folder, PORT), ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
        print(f"{len(samples) - N_STUDIED:,} rows sent:", Client(PORT).send("status"))


def restarts():
    folder, samples = weather()
    with Server(folder, PORT) as server:
        client, n_sent = Client(PORT), 0
        for age in (20_000, 500_000):
            for first in range(n_sent, age, 1000):
                ids = list(range(first, first + 1000))
                part, labels = zip(*(samples[i % len(samples)] for i in ids), strict=True)
                client.send("ask", {"rows": part, "ids": ids})
                client.send("tell", {"ids": ids, "labels": labels})
            n_sent, began = age, time.perf_counter()
            server.kill_and_restart()
            client.send("status")
            print(f"after {age:,} rows, a restart takes {time.perf_counter() - began:.1f} s")


def flights():
    """All of them, and the folder of an ABR that has learnt January's."""
    table = pd.read_csv(next(Path(os.environ["BRSTUDY_DATA_DIR"]).rglob("flights.csv.gz")))
    months = pd.to_datetime(table["scheduled"]).dt.month
    table[months == 1].to_csv("january.csv", index=False)
    return table, months, saved_abr(*JANUARY)


def bodies_of(table):
    return list(requests_in_time_order(table, "scheduled", "landed", "late"))


def drill():
    """February's flights, with a challenge, a promotion and a rollback, through 20 kills.

    Two kills fall into each of the three commands, and the others into requests.
    """
    table, months, folder = flights()
    challenger = saved_abr(*JANUARY, "seed=1", "model.width=96", name="challenger")
    bodies = bodies_of(table[months == 2])
    size = math.ceil(len(bodies) / 4)
    parts = [bodies[start : start + size] for start in range(0, len(bodies), size)]
    models = [brstudy.load_model(each) for each in (folder, challenger)]
    old, new = ([replay_in_process(model, part) for part in parts] for model in models)
    models[0].save("undisturbed")

    rng, answers = np.random.default_rng(0), []
    commands = [["challenge", folder, challenger], ["promote", folder], ["rollback", folder], None]
    with Server(folder, PORT) as server:
        client = Client(PORT)
        for part, n_kills, command in zip(parts, (3, 4, 4, 3), commands, strict=True):
            answers.append(replay_with_kills(server, client, part, n_kills, rng))
            if command:
                with subprocess.Popen([*BRSTUDY, *command]) as running:
                    for _ in range(2):
                        time.sleep(rng.uniform(0.5, 3))
                        server.kill_and_restart()
                assert running.returncode == 0
        status = client.send("status")
    print(f"{len(bodies):,} requests:", {key: status[key] for key in ("n_asked", "challenger")})
    states = "undisturbed", "services/adhoc-model/model"
    files = [Path(each, "data/model.npz").read_bytes() for each in states]
    print("the same answers:", answers == [*old[:2], new[2], old[3]])
    print("the same model's file:", files[0] == files[1])


def alarms():
    """The alarms of eleven months of flights, and how soon a broken column raises one."""
    table, months, folder = flights()

    def watched(later):
        member = Member(1, read_model(folder), Cursor(0, 0))
        for kind, body in bodies_of(later):
            if kind == "ask":
                times = [0] * len(body["ids"])
                member.follow(Asked(member.cursor.n_asks + 1, body["ids"], body["rows"], times))
            else:
                member.follow(Told(member.cursor.n_tells + 1, body["ids"], body["labels"]))
        return member.watch

    watch = watched(table[months > 1])
    print(f"{watch.n_raised} alarms in {np.sum(months > 1):,} rows:", *watch.take_news(), sep="\n")
    first = 5_001  # just after a window has been judged
    later = table[months == 2][: first + 200].reset_index(drop=True).assign(late=None)
    for fault, column, change in [
        ("times 100", "distance", later["distance"] * 100),
        ("in kilometres", "distance", later["distance"] * 1.609),
        ("blank", "origin", None),
        ("stuck", "carrier", "UA"),
        ("renamed", "dest", "K" + later["dest"]),
    ]:
        broken = later.assign(**{column: later[column].mask(later.index >= first, change)})
        found = [each for each in watched(broken).alarms if each.column == column]
        named = [f"{each.kind}, after {each.raised_at_row - first} rows" for each in found]
        print(f"{column} {fault}:", *named or ["no alarm"])


def release(commit):
    """The environment in which `python -m brstudy` is that commit's."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(commit, filter="data")
    return os.environ | {"PYTHONPATH": str(Path(commit).absolute())}


def saved_by(environment, name):
    study = ["model=abr", "study.save_model=true", "report=false", f"name={name}"]
    study += ["dataset=weather", f"trainer.max_samples={N_STUDIED}"]
    Path(name).mkdir()
    subprocess.run([*BRSTUDY, *study], env=environment, cwd=name, check=True, capture_output=True)
    return Path(name, "reports", name, "model")


def challenged():
    """Requests with a challenger and the alarms, against the last release that had neither."""
    folder, samples = weather()
    earlier = release("588f066")
    bodies = list(single_rows(samples[N_STUDIED:]))
    with (
        Server(folder, PORT, "--state", "challenged"),
        Server(folder, PORT + 1, "--state", "alone"),
        Server(saved_by(earlier, "earlier"), PORT + 2, env=earlier),
    ):
        clients = [Client(PORT + number) for number in range(3)]
        for client in clients:
            for body in bodies[:2]:
                client.send(*body)
        subprocess.run([*BRSTUDY, "challenge", folder, folder, "--state", "challenged"], check=True)
        *ours, theirs = rates(clients, bodies[2:])
    for name, rate in zip(("with a challenger", "alone"), ours, strict=True):
        print(
            f"{name}: {rate:,.0f} requests a second, {rate / theirs:.2f} of 0.9.0's {theirs:,.0f}"
        )


def upgrade():
    """A server of release 0.3.0 is killed while rows wait, and today's goes on from its state."""
    _, samples = weather()
    earlier = release("84e563f")
    folder = saved_by(earlier, "earlier")
    rows, labels = zip(*samples[N_STUDIED:][:600], strict=True)
    ask = {"rows": rows, "ids": list(range(600))}
    with Server(folder, PORT, env=earlier) as server:
        answers = Client(PORT).send("ask", ask)
        Client(PORT).send("tell", {"ids": list(range(100)), "labels": labels[:100]})
        server.options.pop("env")
        server.kill_and_restart()
        client = Client(PORT)
        print("waiting after the upgrade:", client.send("status")["n_waiting"])
        print("a retry gets the same answers:", client.send("ask", ask) == answers)
        print("their labels:", client.send("tell", {"ids": ask["ids"], "labels": labels}))


def files():
    """`predict` on eleven months of flights, against pandas around the same model."""
    table, months, folder = flights()
    table[months > 1].drop(columns=["landed", "late"]).to_csv("later.csv", index=False)
    script = (
        f"import brstudy, pandas; model = brstudy.load_model('{folder}'); "
        "rows = pandas.read_csv('later.csv'); "
        "rows[['scheduled']].join(model.predict_proba(rows)).to_csv('theirs.csv')"
    )
    seconds = []
    for command in (
        [*BRSTUDY, "predict", folder, "later.csv", "ours.csv"],
        [sys.executable, "-c", script],
    ):
        began = time.perf_counter()
        subprocess.run(command, check=True)
        seconds.append(time.perf_counter() - began)
    bulk = brstudy.load_results("adhoc")["samples_per_second"].max()
    rate = np.sum(months > 1) / seconds[0]
    print(f"{rate:,.0f} rows a second: {seconds[1] / seconds[0]:.1f} times pandas' and")
    print(f"{rate / bulk:.1f} times the bulk speed of its study, which also learns")


def environment():
    """Builds a virtual environment from the model's requirements alone, and loads it there."""
    folder, _ = weather()
    subprocess.run([sys.executable, "-m", "venv", "bare"], check=True)
    python, requirements = "bare/bin/python", folder / "requirements.txt"
    subprocess.run([python, "-m", "pip", "install", "-qr", requirements], check=True)
    code = (
        f"import mlflow; model = mlflow.pyfunc.load_model('{folder}'); import brstudy; "
        "print(model.predict(model.input_example, {'probabilities': True}), brstudy.__file__)"
    )
    subprocess.run([python, "-I", "-c", code], check=True)


def main():
    parts = [rows, memory, requests, challenged, clients, restarts]
    parts += [drill, upgrade, alarms, files, environment]
    for name in sys.argv[1:] or [part.__name__ for part in parts]:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            {part.__name__: part for part in parts}[name]()


if __name__ == "__main__":
    peer() if sys.argv[1:] == ["--peer"] else main()
