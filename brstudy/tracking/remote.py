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
from brstudy.tracking.remote_runs import N_WRITERS, RemoteExperiment, all_pages
from brstudy.tracking.retries import Retrier, unusable

OWNER = "brstudy.owner"  # an experiment's tag
_DATABRICKS_HOSTS = (".databricks.com", ".azuredatabricks.net")


class RemoteStore(Store):
    def __init__(self, uri: str) -> None:
        if _is_databricks(uri):
            raise UserError(
                "Databricks is not supported as a store. Unset MLFLOW_TRACKING_URI, or point it "
                "at an `mlflow server`."
            )
        self.uri = _move_login_to_environment(uri)
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        os.environ.setdefault("MLFLOW_HTTP_POOL_MAXSIZE", str(2 * N_WRITERS))
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        self.retrying = Retrier(self.uri)
        try:
            self.client = MlflowClient(self.uri)
        except Exception as error:  # each backend raises its own kind
            raise unusable(self.uri, error) from None
        self.retrying(self.client.search_experiments, max_results=1)

    def names(self) -> list[str]:
        return sorted(experiment.name for experiment in self._studies())

    def find(self, name: str) -> Experiment | None:
        found = self.retrying(self.client.get_experiment_by_name, name)
        is_there = found and found.lifecycle_stage == "active"
        return self._opened(found) if is_there and self._is_study(found) else None

    def claim(self, name: str) -> Experiment:
        client, retrying = self.client, self.retrying
        tags = EXPERIMENT_TAGS | {STUDY: "true", OWNER: _user()}
        found = retrying(client.get_experiment_by_name, name)
        if found and not self._is_study(found):
            raise not_a_study(name)
        if found:
            _require_own(found, "Set another name=, or take it over")
        if found and found.lifecycle_stage == "active":
            for key in tags.keys() - found.tags.keys():
                retrying(client.set_experiment_tag, found.experiment_id, key, tags[key])
            return self._opened(found)
        if found:  # a deleted one keeps its name, and cannot be renamed
            number = found.experiment_id
            retrying(client.restore_experiment, number)
            retrying(client.rename_experiment, number, f"{name} (deleted {number})")
            retrying(client.delete_experiment, number)
        number = retrying(client.create_experiment, name, tags=tags)
        return self._opened(retrying(client.get_experiment, number))

    def own_studies(self) -> list[Experiment]:
        return [self._opened(each) for each in self._studies() if each.tags.get(OWNER) == _user()]

    def delete(self, experiment: Experiment) -> None:
        """Mark the study as deleted. The server keeps it until `mlflow gc` frees the space."""
        _require_own(self.retrying(self.client.get_experiment, experiment.number), "Take it over")
        self.retrying(self.client.delete_experiment, experiment.number)

    def _studies(self) -> list[Any]:
        query = f"tags.`{STUDY}` = 'true'"
        return all_pages(self.retrying, self.client.search_experiments, filter_string=query)

    def _is_study(self, experiment: Any) -> bool:
        """Tell whether it has a study's tags or, since the UI can remove those, a manifest."""
        if {STUDY, FOLDER} & experiment.tags.keys():
            return True
        return self._opened(experiment).read(MANIFEST) is not None

    def _opened(self, experiment: Any) -> Experiment:
        return RemoteExperiment(self.client, self.retrying, experiment)


def _is_databricks(uri: str) -> bool:
    if uri.startswith("databricks"):
        return True
    host = urlsplit(uri).hostname or ""
    return host.endswith(_DATABRICKS_HOSTS)


def _require_own(experiment: Any, remedy: str) -> None:
    owner = experiment.tags.get(OWNER, _user())
    if owner != _user():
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
    """Move the user name and the password to the environment, and return the address without them.

    MLflow quotes the address in its logs and errors, so it must not hold the password.
    """
    parts = urlsplit(uri)
    if not (parts.scheme.startswith("http") and parts.password):
        return uri
    os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(parts.username or "")
    os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(parts.password)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
