"""Chooses the files behind `dataset.path`: one, or those of a folder, a glob or an archive."""

import glob
import hashlib
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import IO, Any

from brstudy.errors import UserError
from brstudy.streams.files.endings import endings, format_of, is_data
from brstudy.streams.files.partitions import Partition, partition_of
from brstudy.streams.files.unpacking import Scratch, check_bytes
from brstudy.streams.files.versioned import refuse_versioned_folders
from brstudy.streams.files.walking import Entry, Listing, list_files
from brstudy.support.words import some

MAX_FILES = 20_000
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_RECORDS = re.compile(rb"(\xef\xbb\xbf)?\s*(\[\s*\{|\{.*\}\s*\n\s*\{)")


@dataclass(frozen=True)
class Source:
    name: str  # as the user would call it
    path: Path  # where it lies unpacked
    partition: Partition = field(default_factory=dict)
    sheet: str | None = None  # a name or glob among a workbook's sheets

    @contextmanager
    def open(self, encoding: str | None = None) -> Iterator[IO[Any]]:
        """Open the file as text in that encoding, or as bytes if none is given."""
        try:
            with self.path.open("rt" if encoding else "rb", encoding=encoding) as file:
                yield file
        except UnicodeError:
            raise UserError(
                f"It is not {str(encoding).removesuffix('-sig')} text. Name its encoding, as in "
                "dataset.encoding=cp1252 or dataset.encoding=utf-16."
            ) from None
        except OSError as error:
            raise UserError(f"It cannot be read: {error}") from None


class Sources(list[Source]):
    """The files to read, with notes on those that were passed over."""

    def __init__(self, sources: Iterable[Source], notes: Iterable[str] = ()) -> None:
        super().__init__(sources)
        self.notes = list(notes)


def matching_paths(pattern: str) -> list[Path]:
    if url := _URL.match(pattern):  # the message omits it, since it may hold a password
        fix = "Leave out file://." if url[1] == "file" else "Download or mount the data first."
        raise UserError(
            f"dataset.path is a URL ({url[0]}…), but it must be a file, a folder or a glob on "
            f"this machine. {fix}"
        )
    path = Path(pattern).expanduser().absolute()
    if path.exists():
        return [path]
    found = glob.glob(str(Path(pattern).expanduser()), recursive=True)  # noqa: PTH207
    if not found:
        raise UserError(f"There is no file {path}.")
    return [Path(match).absolute() for match in found]


@contextmanager
def data_files(paths: list[Path], member: str | None) -> Iterator[Sources]:
    """Give the files to read, in the natural order of their paths.

    They stay unpacked until the `with` block ends.
    """
    with tempfile.TemporaryDirectory() as folder:
        scratch = Scratch(Path(folder))
        listing = list_files(paths, scratch)
        is_one_file = len(paths) == 1 and [entry.path for entry in listing.entries] == paths
        if is_one_file and format_of(paths[0].name) == "workbook":
            chosen = listing.entries
            sheet = member
        else:
            chosen, sheet = _chosen(listing.entries, member)
        if not is_one_file:
            refuse_versioned_folders(_folders_above(chosen, listing.root))
        if not chosen:
            raise UserError("; ".join(["It holds no data file", *_notes(listing, [])]) + ".")
        if len(chosen) > MAX_FILES:
            raise UserError(f"It holds {len(chosen):,} files; the limit is {MAX_FILES:,}.")

        sources = []
        for entry in chosen:
            with naming(entry.name, len(chosen) > 1):
                path = scratch.decompressed(entry.path)
            sources.append(Source(entry.name, path, partition_of(entry.name, listing.root), sheet))
        check_bytes(sum(source.path.stat().st_size for source in sources))
        yield Sources(sources, _notes(listing, chosen) + _copies(sources))


@contextmanager
def naming(name: str, among_several: bool) -> Iterator[None]:
    """Put the file's name before an error if it is one of several.

    The caller names a single file itself.
    """
    try:
        yield
    except UserError as error:
        raise UserError(f"{name}: {error}" if among_several else str(error)) from None


def is_member(name: str, member: str) -> bool:
    return any(each == member or fnmatch(each, member) for each in (name, name.rpartition("/")[2]))


def _chosen(entries: list[Entry], member: str | None) -> tuple[list[Entry], str | None]:
    """Return the files to read, and `member` if it names sheets rather than files."""
    visible = [entry for entry in entries if not entry.is_hidden]
    if len(entries) == 1:
        visible = entries
    if member is None:
        return _tables(visible), None
    for among in (visible, entries):
        matching = [entry for entry in among if is_member(entry.name, member)]
        if matching:
            return matching, None
    workbooks = [entry for entry in visible if format_of(entry.name) == "workbook"]
    if not workbooks:
        names = some(entry.name for entry in visible)
        raise UserError(f"dataset.member={member} matches none of its files: {names}.")
    return workbooks, member


def _tables(entries: list[Entry]) -> list[Entry]:
    """Return the tables, without the descriptions beside them, of which many end in .json."""
    known = [entry for entry in entries if format_of(entry.name)]
    tables = [entry for entry in known if endings(entry.name)[-1] != ".json"]
    if not tables:
        others = [entry for entry in entries if not _is_readme(entry)]
        return entries if len(entries) == 1 else others
    if any(format_of(entry.name) == "json" for entry in tables):
        certain = set(tables)
        return [entry for entry in known if entry in certain or _holds_records(entry.path)]
    return tables


def _is_readme(entry: Entry) -> bool:
    return entry.path.name.lower().startswith(("readme", "licen"))


def _holds_records(path: Path) -> bool:
    with Source(path.name, path).open() as file:
        return bool(_RECORDS.match(file.read(2**20)))


def _folders_above(chosen: list[Entry], root: Path) -> list[Path]:
    """Return the folders that hold the chosen files, up to `root`.

    Parquet files may belong to a table that begins further up, so they add the folders above
    `root`.
    """
    folders = {root} | {root / each for entry in chosen for each in Path(entry.name).parents}
    if any(format_of(entry.name) == "parquet" for entry in chosen):
        folders.update(root.resolve().parents)
    return sorted(folders)


def _notes(listing: Listing, chosen: list[Entry]) -> list[str]:
    read = set(chosen)
    left = [entry for entry in listing.entries if entry not in read and _may_be_data(entry)]
    left.sort(key=lambda entry: not is_data(entry.name))  # the list may be cut short
    notes = []
    if left:
        names = some((entry.name for entry in left), 40)
        notes.append(f"files not read (dataset.member picks among them): {names}")
    if listing.passed_over:
        notes.append(f"passed over: {some(listing.passed_over, 40)}")
    return notes


def _copies(sources: list[Source]) -> list[str]:
    """Return a note on files with the same content, such as `a.csv` and `a (1).csv`.

    They are still read, since the files of two days may truly be alike.
    """
    sizes = [source.path.stat().st_size for source in sources]
    n_of_size = Counter(sizes)
    names: dict[bytes, list[str]] = {}
    for source, size in zip(sources, sizes, strict=True):
        if size and n_of_size[size] > 1:
            with naming(source.name, True), source.open() as file:
                digest = hashlib.sha256()
                while block := file.read(2**20):
                    digest.update(block)
            names.setdefault(digest.digest(), []).append(source.name)
    groups = [f"({some(same, 4)})" for same in names.values() if len(same) > 1]
    return [f"files with the same content, each of them read: {some(groups, 6)}"] if groups else []


def _may_be_data(entry: Entry) -> bool:
    if not entry.is_hidden:
        return True
    name = PurePosixPath(entry.name).name
    is_sidecar = name.startswith(("._", "~$"))  # macOS and Excel keep these beside a file
    return not is_sidecar and (is_data(name) or name.lower().endswith(".txt"))
