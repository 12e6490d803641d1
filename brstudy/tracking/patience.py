"""Which failures of a team's server are waited out, and how the others are told."""

import sys
import threading
import time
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
        """MLflow calls a gateway's refusal an internal error, so its cause has to decide."""
        cause = error.__context__ if isinstance(error, MlflowException) else error
        if isinstance(cause, requests.exceptions.RetryError):  # 408, 429, 500, 502, 503 or 504
            return self.has_answered or str(HTTPStatus.TOO_MANY_REQUESTS.value) in _status(cause)
        if isinstance(cause, requests.RequestException):
            return self.has_answered and cause.response is None
        is_database_away = getattr(error, "error_code", None) == "TEMPORARILY_UNAVAILABLE"
        return self.has_answered and is_database_away


def unusable(uri: str, error: Exception) -> UserError:
    reason = " ".join(str(error).removeprefix("INTERNAL_ERROR: ").split())[:300]
    return UserError(without_passwords(f"The MLflow store at {uri} cannot be used: {reason}"))


def _status(error: requests.exceptions.RetryError) -> str:
    """urllib3 gives it only in words: "too many 429 error responses"."""
    return str(getattr(error.args[0], "reason", ""))
