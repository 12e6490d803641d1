"""Starts the MLflow UI on the embedded store, and gives the addresses of its studies."""

import os
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

from brstudy.errors import UserError, without_passwords
from brstudy.tracking.base import Experiment
from brstudy.tracking.embedded import EmbeddedStore
from brstudy.tracking.stores import has_store, open_store, store_folder, team_uri

PORT = 5000


def runs_address(experiment: Experiment, directory: Path, port: int = PORT) -> str | None:
    """Return the address of a study's runs in the UI, or None for a database without a server."""
    parts = urlsplit(team_uri(directory) or f"http://127.0.0.1:{port}")
    if not parts.scheme.startswith("http"):
        return None
    server = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
    # Without the query, MLflow opens on its page of traces.
    return f"{server}/#/experiments/{experiment.number}/runs?workflowType=machine_learning"


def serve_ui(directory: Path, port: int) -> None:
    """Start the UI in place of this process, so that signals reach the server."""
    if uri := team_uri(directory):
        print(f"MLFLOW_TRACKING_URI is set: the runs are at {without_passwords(uri)}")
        return
    if not has_store(directory):
        raise UserError(f"There is no store in {store_folder(directory)} yet. Run a study first.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        raise UserError(f"Port {port} is not free. Choose another with --port.") from None
    store = open_store(directory)
    assert isinstance(store, EmbeddedStore)
    store.require_our_schema()
    print(f"The MLflow UI is starting on port {port} (Ctrl-C stops it). Open a study at:")
    for name in store.names():
        print(f"  {name}: {runs_address(store.claim(name), directory, port)}")
    sys.stdout.flush()
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    options = ["--backend-store-uri", store.uri, "--host", "127.0.0.1", "--port", str(port)]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "ui", *options, "--workers", "1"])
