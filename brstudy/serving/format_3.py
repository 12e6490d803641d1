"""Reads the clock of saved models of formats 2 and 3, which was a single column."""

from collections.abc import Mapping
from typing import Any

_EPOCH_UNITS = ("s", "ms", "us", "ns")


def migrated_header(header: Mapping[str, Any]) -> dict[str, Any]:
    """It did not record the form in which the file's times were written, so any form is read."""
    encoder = dict(header["encoder"])
    if column := encoder["clock"]:
        if column["unit"] in _EPOCH_UNITS:
            column = column | {"unit": "epoch"}
        if column["unit"] == "digits":
            column = column | {"order": None}
        encoder["clock"] = {"times": [column], "required": False}
    return {**header, "encoder": encoder}
