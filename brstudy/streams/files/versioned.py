"""Refuses tables whose folders keep the files of old versions, which only their log tells apart."""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from brstudy.errors import UserError

_LOGS = {
    "_delta_log": "a Delta Lake table",
    "metadata/[v0-9]*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
}


def refuse_versioned_folders(folders: Iterable[Path]) -> None:
    for folder in folders:
        for log in _LOGS:
            if any(folder.glob(log)):
                raise _refusal(folder.name, log)


def refuse_versioned_members(names: Iterable[str]) -> None:
    members = {PurePosixPath(name) for name in names}
    for path in sorted(members.union(*(member.parents for member in members))):
        for log in _LOGS:
            if path.match(log):
                raise _refusal("The archive", log)


def _refusal(holder: str, log: str) -> UserError:
    return UserError(
        f"{holder} holds {_LOGS[log]} (it has {log.partition('/')[0]}). Its files include rows "
        "that were since changed or removed. Export the table's current version to Parquet, and "
        "give that as dataset.path."
    )
