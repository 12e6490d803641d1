"""Which failures of a team's server are waited out, and how the others are told."""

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
PATIENCE_SECONDS = 600  # for a server that was there and went away
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


class Patience:
    """MLflow's own retries are off: they take minutes to give up on a wrong address."""

    def __init__(self, uri: str) -> None:
        self.uri, self.has_answered, self.has_told = uri, False, False
        self.given_up = threading.Event()

    def __call__(self, request: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        deadline, pause = time.monotonic() + PATIENCE_SECONDS, _FIRST_PAUSE
        while True:
            try:
                result = request(*arguments, **options)
            except (MlflowException, requests.RequestException) as error:
                if not self._may_pass(error) or time.monotonic() > deadline:
                    raise unusable(self.uri, error) from None
                if pause >= _LONGEST_PAUSE / 2 and not self.has_told:
                    print("\nThe MLflow server is busy or away. Waiting for it.", file=sys.stderr)
                    self.has_told = True
                if self.given_up.wait(pause):
                    raise unusable(self.uri, error) from None
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self.has_answered = True
                return result

    def _may_pass(self, error: Exception) -> bool:
        if (status := _status(error)) is not None:
            is_passing = status == HTTPStatus.REQUEST_TIMEOUT or status >= 500
            return status == HTTPStatus.TOO_MANY_REQUESTS or (is_passing and self.has_answered)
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
    """MLflow calls a gateway's refusal an internal error. Only its frames hold the status."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        response = frame.f_locals.get("response")
        if isinstance(response, requests.Response) and not response.ok:
            return response.status_code
    return None
