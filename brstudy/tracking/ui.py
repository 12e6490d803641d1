"""Starts the MLflow UI on the embedded store."""

import os
import socket
import sys
from pathlib import Path

from brstudy.errors import UserError, without_passwords
from brstudy.tracking.stores import has_store, open_store, store_folder, team_uri


def serve_ui(directory: Path, port: int) -> None:
    """Replaces this process, so that signals reach the server."""
    if uri := team_uri():
        print(f"MLFLOW_TRACKING_URI is set: the runs are at {without_passwords(uri)}")
        return
    if not has_store(directory):
        raise UserError(f"There is no store in {store_folder(directory)} yet. Run a study first.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        raise UserError(f"Port {port} is not free. Choose another with --port.") from None
    uri = open_store(directory).uri
    address = f"http://127.0.0.1:{port}/#/experiments?workflowType=machine_learning"
    print(f"The MLflow UI is starting on {address} (Ctrl-C stops it).", flush=True)
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    options = ["--backend-store-uri", uri, "--host", "127.0.0.1", "--port", str(port)]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "ui", *options, "--workers", "1"])
