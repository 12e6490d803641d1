"""Finds the files behind `dataset.path`: one, or those of a folder, a glob or an archive."""

import glob
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import IO, Any

from natsort import natsorted, ns

from brstudy.errors import UserError
from brstudy.support.words import some

MAX_BYTES = 4 * 2**30
MAX_FILES = 20_000
FORMATS = {
    "delimited": (".csv", ".tsv", ".tab", ".psv", ".data", ".dat"),
    "parquet": (".parquet", ".pq"),
    "arff": (".arff",),
    "json": (".jsonl", ".ndjson", ".json"),
    "workbook": (".xlsx", ".xlsm", ".xls", ".ods"),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
}
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_DAMAGE = (OSError, EOFError, LZMAError, zlib.error, zipfile.BadZipFile, tarfile.TarError)


@dataclass(frozen=True)
class Source:
    name: str  # as the user would call it
    path: Path

    @property
    def format(self) -> str | None:
        """By its ending, which may stand before `.gz` or `.txt`."""
        for suffix in reversed(self.path.suffixes[-2:]):
            for name, suffixes in FORMATS.items():
                if suffix.lower() in suffixes:
                    return name
        return None

    @contextmanager
    def open(self, encoding: str | None = None) -> Iterator[IO[Any]]:
        """Unpacked: as text in that encoding, or else as bytes."""
        from fsspec.core import OpenFile
        from fsspec.implementations.local import LocalFileSystem

        mode = "rt" if encoding else "rb"
        try:
            with OpenFile(LocalFileSystem(), str(self.path), mode, "infer", encoding) as file:
                yield file
        except UnicodeError:
            raise UserError(
                f"It is not {str(encoding).removesuffix('-sig')} text. Name its encoding, as in "
                "dataset.encoding=cp1252 or dataset.encoding=utf-16."
            ) from None
        except _DAMAGE as error:
            raise UserError(f"It cannot be read: {error}") from None


def matching_paths(pattern: str) -> list[Path]:
    path = Path(pattern).expanduser().absolute()
    if path.exists():
        return [path]
    found = glob.glob(str(Path(pattern).expanduser()), recursive=True)  # noqa: PTH207
    if not found:
        raise UserError(f"There is no file {path}.")
    return [Path(match).absolute() for match in found]


@contextmanager
def data_files(paths: list[Path], member: str | None) -> Iterator[list[Source]]:
    """In the natural order of their names. Archives are unpacked for as long as this lasts."""
    with tempfile.TemporaryDirectory() as scratch:
        several = len(paths) > 1
        found = [
            source
            for path in paths
            for source in _files_in(
                path, _short_name(path, paths) if several else "", Path(scratch)
            )
        ]
        if len(found) > 1:
            found = _chosen(found, member)
        if not found:
            raise UserError("It holds no data file.")
        if len(found) > MAX_FILES:
            raise UserError(f"It holds {len(found):,} files; the limit is {MAX_FILES:,}.")
        check_bytes(sum(source.path.stat().st_size for source in found))
        yield natsorted(set(found), key=lambda source: source.name, alg=ns.IGNORECASE | ns.PATH)


def _short_name(path: Path, among: list[Path]) -> str:
    return path.name if among[0].parent == path.parent else f"{path.parent.name}/{path.name}"


def _files_in(path: Path, name: str, scratch: Path) -> Iterator[Source]:
    if path.is_file() and path.name.lower().endswith(_ARCHIVES):
        path = _unpacked(path, scratch)
    if path.is_file():
        yield Source(name or path.name, path)
        return
    for child in path.iterdir():
        if not child.name.startswith(
            (".", "_", "~$")
        ):  # __MACOSX, _SUCCESS, an open workbook's lock
            yield from _files_in(child, str(PurePosixPath(name, child.name)), scratch)


def _unpacked(archive: Path, scratch: Path) -> Path:
    if archive.is_relative_to(scratch):
        raise UserError(f"It holds another archive, {archive.name}. Unpack it first.")
    folder = Path(tempfile.mkdtemp(dir=scratch))
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as file:
                check_bytes(sum(member.file_size for member in file.infolist()))
                file.extractall(folder)
        else:
            with tarfile.open(archive) as tar:
                check_bytes(sum(member.size for member in tar))
                tar.extractall(folder, [each for each in tar if each.isfile()], filter="data")
    except (*_DAMAGE, RuntimeError) as error:  # the last for a password
        raise UserError(f"It cannot be read: {error}") from None
    return folder


def _chosen(found: list[Source], member: str | None) -> list[Source]:
    """Without `member`: the data files, and not the notes that lie beside them."""
    if member is not None:
        chosen = [each for each in found if is_member(each.name, member)]
        if not chosen:
            names = some(natsorted(each.name for each in found))
            raise UserError(f"dataset.member={member} matches none of its files: {names}.")
        return chosen
    tables = [each for each in found if each.format and each.path.suffix.lower() != ".json"]
    others = [each for each in found if not each.path.name.lower().startswith(("readme", "licen"))]
    return tables or others


def is_member(name: str, member: str) -> bool:
    return any(each == member or fnmatch(each, member) for each in (name, name.rpartition("/")[2]))


def check_bytes(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise UserError(f"It is larger than the limit of {MAX_BYTES // 2**30} GiB.")
