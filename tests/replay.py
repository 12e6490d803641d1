"""Replays a table with label times against `brstudy serve`. The benchmarks use it too."""

import http.client
import json
import subprocess
import threading
import time
from contextlib import suppress
from itertools import groupby

import pandas as pd
from helpers import BRSTUDY


def requests_in_time_order(frame, time_column, label_time_column, target):
    """Yield pairs of `ask` or `tell` and its arguments. A row's id is its position."""
    rows = json.loads(frame.drop(columns=[label_time_column, target]).to_json(orient="records"))
    times, label_times = (pd.to_datetime(frame[name]) for name in (time_column, label_time_column))
    labels = frame[target].tolist()
    events = [(moment, "ask", i) for i, moment in enumerate(times)]  # at a tie, rows go first
    for i, moment in enumerate(label_times):
        if pd.notna(moment) and pd.notna(labels[i]):
            events.append((moment, "tell", i))
    for kind, group in groupby(sorted(events), lambda event: event[1]):
        ids = [i for *_, i in group]
        if kind == "ask":
            yield kind, {"rows": [rows[i] for i in ids], "ids": ids}
        else:
            yield kind, {"ids": ids, "labels": [labels[i] for i in ids]}


class Client:
    """It keeps its connection, and repeats a request until a server has answered it."""

    def __init__(self, port, patience=300):
        self.connection, self.patience = http.client.HTTPConnection("127.0.0.1", port), patience

    def send(self, path, body=None):
        content, deadline = body and json.dumps(body).encode(), time.monotonic() + self.patience
        while True:
            try:
                headers = {"Content-Type": "application/json"}
                self.connection.request("POST" if body else "GET", f"/{path}", content, headers)
                response = self.connection.getresponse()
                answer = json.loads(response.read())
            except (OSError, http.client.HTTPException):
                self.connection.close()
                assert time.monotonic() < deadline, "no server answers"
                time.sleep(0.02)
            else:
                assert response.status == 200, answer
                return answer


class Server:
    def __init__(self, folder, port, *more, **options):
        self.command = [*BRSTUDY, "serve", str(folder), "--port", str(port)]
        self.command += map(str, more)
        self.options = {"stdout": subprocess.DEVNULL} | options

    def __enter__(self):
        self.process = subprocess.Popen(self.command, **self.options)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(60)
        self.process.kill()

    def kill_and_restart(self):
        self.process.kill()
        self.process.wait()
        self.__enter__()


def replay_in_process(model, requests):
    """Return all the answers of a loaded model, in the form in which a server gives them."""
    answers = []
    for kind, body in requests:
        if (answer := getattr(model, kind)(**body)) is not None:
            answers += answer.astype(float).to_dict("records")
    return answers


def replay_with_kills(server, client, requests, n_kills, rng):
    """Return all the answers. Each kill falls at a random moment of a request, or just after."""
    victims, answers = set(rng.choice(len(requests), n_kills, replace=False).tolist()), []
    killer = None
    for number, (kind, body) in enumerate(requests):
        if number in victims:
            if killer:
                killer.join()
            client.send("status")
            killer = threading.Timer(rng.uniform(0, 0.002), server.kill_and_restart)
            killer.start()
        answer = client.send(kind, body)
        answers += answer.get("probabilities", [])
    if killer:
        killer.join()
    return answers
