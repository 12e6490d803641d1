"""A model in service. Name the parts to run, or none for all of them.

`drill` needs the tutorial's `flights.csv.gz`, in BRSTUDY_DATA_DIR.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import tests_path  # noqa: F401
from replay import Client, Server, replay_in_process, replay_with_kills, requests_in_time_order

import brstudy
from brstudy.streams.public import Weather

PORT = 8741
N_STUDIED = 9_000  # of Weather's rows; the model meets the others in service


def saved_abr(*dataset):
    with redirect_stdout(None):
        brstudy.run_study("model=abr", "study.save_model=true", "report=false", *dataset)
    return Path("reports/adhoc/model")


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


def requests():
    folder, samples = weather()
    bodies = list(single_rows(samples[N_STUDIED:]))
    other = subprocess.Popen([sys.executable, __file__, "--peer"])
    clients, seconds = [Client(PORT), Client(PORT + 1)], np.zeros(2)
    try:
        with Server(folder, PORT):
            for client in clients:
                client.send(*bodies[0])
            for start in range(1, len(bodies), 500):
                for place, client in enumerate(clients):
                    began = time.perf_counter()
                    for body in bodies[start : start + 500]:
                        client.send(*body)
                    seconds[place] += time.perf_counter() - began
    finally:
        other.kill()
    ours, theirs = len(bodies) / seconds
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


def drill():
    """ABR is chosen on January's flights, and serves February's through 20 kills."""
    flights = pd.read_csv(next(Path(os.environ["BRSTUDY_DATA_DIR"]).rglob("flights.csv.gz")))
    months = pd.to_datetime(flights["scheduled"]).dt.month
    flights[months == 1].to_csv("january.csv", index=False)
    file = ["dataset.path=january.csv", "dataset.target=late", "dataset.label_time=landed"]
    folder = saved_abr("dataset=file", *file)
    bodies = list(requests_in_time_order(flights[months == 2], "scheduled", "landed", "late"))

    undisturbed = brstudy.load_model(folder)
    expected = replay_in_process(undisturbed, bodies)
    undisturbed.save("undisturbed")
    with Server(folder, PORT, "--state", "state") as server:
        answers = replay_with_kills(server, Client(PORT), bodies, 20, np.random.default_rng(0))
        print(f"{len(bodies):,} requests:", Client(PORT).send("status"))
    files = [Path(each, "data/model.npz").read_bytes() for each in ("undisturbed", "state/model")]
    print(f"the same answers: {answers == expected}; the same model's file: {files[0] == files[1]}")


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
    parts = [rows, memory, requests, clients, restarts, drill, environment]
    for name in sys.argv[1:] or [part.__name__ for part in parts]:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            {part.__name__: part for part in parts}[name]()


if __name__ == "__main__":
    peer() if sys.argv[1:] == ["--peer"] else main()
