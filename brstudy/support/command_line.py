"""Writes settings so that the user can paste them into a command."""

import re
import shlex
from collections.abc import Sequence


def shell_command(arguments: Sequence[str]) -> str:
    return shlex.join(["python", "-m", "brstudy", *arguments])


def setting(key: str, value: str | float | Sequence[str | float]) -> str:
    """Return `key=value`, with the quotes that a shell needs."""
    text = quoted(value) if isinstance(value, str | int | float) else quoted_list(value)
    return shlex.quote(f"{key}={text}")


def quoted(value: str | float) -> str:
    """Write a value, or an item of a list, in Hydra's syntax."""
    if not isinstance(value, str):
        return str(value).lower()
    is_word = re.fullmatch(r"[A-Za-z_][\w./-]*", value, re.ASCII)
    if is_word and value.lower() not in ("null", "true", "false", "inf", "nan"):
        return value
    return '"' + value.replace('"', '\\"').replace("${", "\\${") + '"'


def quoted_list(values: Sequence[str | float]) -> str:
    return f"[{','.join(map(quoted, values))}]"
