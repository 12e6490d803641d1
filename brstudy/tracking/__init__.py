"""The only code that knows MLflow, or Optuna's storage."""

import os

# MLflow reads these when it is imported, here and in the processes that we start.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
