"""A team's store, named by `MLFLOW_TRACKING_URI` and reached through MLflow's client."""

import getpass
import os
from typing import Any
from urllib.parse import unquote, urlsplit

from mlflow import MlflowClient

from brstudy.errors import UserError
from brstudy.tracking.base import (
    EXPERIMENT_TAGS,
    FOLDER,
    MANIFEST,
    STUDY,
    Experiment,
    Store,
    not_a_study,
)
from brstudy.tracking.patience import Patience, unusable
from brstudy.tracking.remote_runs import N_WRITERS, RemoteExperiment, all_pages

OWNER = "brstudy.owner"  # an experiment's tag
_DATABRICKS_HOSTS = (".databricks.com", ".azuredatabricks.net")


class RemoteStore(Store):
    def __init__(self, uri: str) -> None:
        if uri.startswith("databricks") or (urlsplit(uri).hostname or "").endswith(
            _DATABRICKS_HOSTS
        ):
            raise UserError(
                "Databricks is not supported as a store. Unset MLFLOW_TRACKING_URI, or point it "
                "at an `mlflow server`."
            )
        self.uri = _move_login_to_environment(uri)
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        os.environ.setdefault("MLFLOW_HTTP_POOL_MAXSIZE", str(2 * N_WRITERS))
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        self.patiently = Patience(self.uri)
        try:
            self.client = MlflowClient(self.uri)
        except Exception as error:  # each backend has its own
            raise unusable(self.uri, error) from None
        self.patiently(self.client.search_experiments, max_results=1)

    def names(self) -> list[str]:
        return sorted(experiment.name for experiment in self._studies())

    def find(self, name: str) -> Experiment | None:
        found = self.patiently(self.client.get_experiment_by_name, name)
        is_there = found and found.lifecycle_stage == "active"
        return self._opened(found) if is_there and self._is_study(found) else None

    def claim(self, name: str) -> Experiment:
        client, patiently = self.client, self.patiently
        tags = EXPERIMENT_TAGS | {STUDY: "true", OWNER: _user()}
        found = patiently(client.get_experiment_by_name, name)
        if found and not self._is_study(found):
            raise not_a_study(name)
        if found:
            _require_own(found, "Set another name=, or take it over")
        if found and found.lifecycle_stage == "active":
            for key in tags.keys() - found.tags.keys():
                patiently(client.set_experiment_tag, found.experiment_id, key, tags[key])
            return self._opened(found)
        if found:  # a deleted one keeps its name, and cannot be renamed
            patiently(client.restore_experiment, number := found.experiment_id)
            patiently(client.rename_experiment, number, f"{name} (deleted {number})")
            patiently(client.delete_experiment, number)
        number = patiently(client.create_experiment, name, tags=tags)
        return self._opened(patiently(client.get_experiment, number))

    def own_studies(self) -> list[Experiment]:
        return [self._opened(each) for each in self._studies() if each.tags.get(OWNER) == _user()]

    def delete(self, experiment: Experiment) -> None:
        """The server keeps it as deleted, until its `mlflow gc` frees the space."""
        _require_own(self.patiently(self.client.get_experiment, experiment.number), "Take it over")
        self.patiently(self.client.delete_experiment, experiment.number)

    def _studies(self) -> list[Any]:
        query = f"tags.`{STUDY}` = 'true'"
        return all_pages(self.patiently, self.client.search_experiments, filter_string=query)

    def _is_study(self, experiment: Any) -> bool:
        """Its tags can be removed in the UI, but its manifest cannot."""
        if {STUDY, FOLDER} & experiment.tags.keys():
            return True
        return self._opened(experiment).read(MANIFEST) is not None

    def _opened(self, experiment: Any) -> Experiment:
        return RemoteExperiment(self.client, self.patiently, experiment)


def _require_own(experiment: Any, remedy: str) -> None:
    if (owner := experiment.tags.get(OWNER, _user())) != _user():
        raise UserError(
            f"The study '{experiment.name}' on this server is {owner}'s. {remedy} by removing the "
            f"experiment's tag {OWNER}."
        )


def _user() -> str:
    try:
        return os.environ.get("MLFLOW_TRACKING_USERNAME") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _move_login_to_environment(uri: str) -> str:
    """MLflow quotes the address in its logs and errors, so it must not hold the password."""
    parts = urlsplit(uri)
    if not (parts.scheme.startswith("http") and parts.password):
        return uri
    os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(parts.username or "")
    os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(parts.password)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
