"""Retries the requests to a team's server that may yet succeed, and reports other failures."""

import sys
import threading
import time
import traceback
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, TypeVar

import requests
from mlflow.exceptions import MlflowException

from brstudy.errors import UserError, without_passwords

Result = TypeVar("Result")
MAX_WAIT_SECONDS = 600  # for a server that was there and went away
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0  # seconds


class Retrier:
    """A caller of MLflow's client that retries a request while its failure may be temporary.

    MLflow's own retries are off, since they take minutes to give up on a wrong address.
    """

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.has_answered = False
        self.has_warned = False
        self.given_up = threading.Event()

    def __call__(self, request: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        deadline = time.monotonic() + MAX_WAIT_SECONDS
        pause = _FIRST_PAUSE
        while True:
            try:
                result = request(*arguments, **options)
            except (MlflowException, requests.RequestException) as error:
                if not self._is_temporary(error) or time.monotonic() > deadline:
                    raise unusable(self.uri, error) from None
                if pause >= _LONGEST_PAUSE / 2 and not self.has_warned:
                    print("\nThe MLflow server is busy or away. Waiting for it.", file=sys.stderr)
                    self.has_warned = True
                if self.given_up.wait(pause):
                    raise unusable(self.uri, error) from None
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self.has_answered = True
                return result

    def _is_temporary(self, error: Exception) -> bool:
        if (status := _status(error)) is not None:
            is_outage = status == HTTPStatus.REQUEST_TIMEOUT or status >= 500
            return status == HTTPStatus.TOO_MANY_REQUESTS or (is_outage and self.has_answered)
        cause = error.__context__ if isinstance(error, MlflowException) else error
        is_database_away = getattr(error, "error_code", None) == "TEMPORARILY_UNAVAILABLE"
        return self.has_answered and (
            isinstance(cause, requests.RequestException) or is_database_away
        )


def unusable(uri: str, error: Exception) -> UserError:
    reason = " ".join(str(error).removeprefix("INTERNAL_ERROR: ").split())[:300]
    if status := _status(error):
        reason = f"it answered {status}. {reason}"
    return UserError(without_passwords(f"The MLflow store at {uri} cannot be used: {reason}"))


def _status(error: Exception) -> int | None:
    """Return the HTTP status that caused the error, if there is one.

    MLflow calls a gateway's refusal an internal error. Only the traceback's frames hold the status.
    """
    for frame, _ in traceback.walk_tb(error.__traceback__):
        response = frame.f_locals.get("response")
        if isinstance(response, requests.Response) and not response.ok:
            return response.status_code
    return None
