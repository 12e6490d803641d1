"""Lists the files behind the given paths, each once, in the natural order of their names."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from brstudy.errors import UserError
from brstudy.streams.files.endings import is_archive, is_data
from brstudy.streams.files.unpacking import Scratch
from brstudy.streams.files.versioned import refuse_versioned_members


@dataclass(frozen=True)
class Entry:
    name: str  # its path from the folder that holds all the files
    path: Path
    is_hidden: bool = False


@dataclass
class Listing:
    root: Path
    entries: list[Entry] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # each with its reason


def list_files(paths: list[Path], scratch: Scratch) -> Listing:
    matched = set(paths)
    tops = [path for path in matched if matched.isdisjoint(path.parents)]  # ** matches both
    if len(tops) == 1 and tops[0].is_dir():
        listing = Listing(tops[0])
    else:
        listing = Listing(Path(os.path.commonpath([path.parent for path in tops])))
    try:
        on_disk = [entry for top in tops for entry in _walk(top, listing, matched, frozenset())]
    except OSError as error:
        raise UserError(f"It cannot be read: {error}") from None

    for entry in _each_once(on_disk, listing):
        if is_archive(entry.name) and not entry.is_hidden:
            folder = "" if entry.path in matched and len(tops) == 1 else f"{entry.name}/"
            listing.entries += _members(entry.path, folder, listing, scratch)
        else:
            listing.entries.append(entry)
    listing.entries = _in_natural_order(listing.entries)
    listing.passed_over.sort()
    return listing


def _walk(
    path: Path, listing: Listing, matched: set[Path], above: frozenset[Path]
) -> Iterator[Entry]:
    """Yield the files at or below `path`.

    `above` holds the folders on the way here, to which a link may lead back.
    """
    relative = path.relative_to(listing.root)
    name = relative.as_posix()
    if path.is_file():
        # A pattern such as *.csv asks for _extra.csv, but not for what lies in _temporary.
        is_asked = path in matched and is_data(name) and not path.name.startswith("~$")
        is_hidden = _is_hidden(relative.parent.parts if is_asked else relative.parts)
        yield Entry(name, path, is_hidden)
    elif not path.is_dir():
        if path in matched or (is_data(name) and not _is_hidden(relative.parts)):
            kind = "a pipe or a device, not a file" if path.exists() else "a link to nothing"
            raise UserError(f"{name} is {kind}.")
        listing.passed_over.append(f"{name} (not a file)")
    elif path.name.startswith(".") and path not in matched:
        listing.passed_over.append(f"{name}/ (hidden)")
    else:
        real = path.resolve()
        if real not in above:
            for child in path.iterdir():
                yield from _walk(child, listing, matched, above | {real})


def _is_hidden(parts: tuple[str, ...]) -> bool:
    """Tell whether any part of a path is hidden.

    __MACOSX, _SUCCESS and an open workbook's lock are, but the partition _day=1 is not.
    """
    return any(
        part.startswith((".", "_", "~$")) and "=" not in part and part != ".." for part in parts
    )


def _each_once(entries: list[Entry], listing: Listing) -> list[Entry]:
    """Keep one entry for each file: the one under its own name, rather than a link to it.

    A visible name is preferred to a hidden one in any case.
    """
    root = listing.root.resolve()
    names: dict[Path, list[Entry]] = {}
    for entry in _in_natural_order(entries):
        names.setdefault(entry.path.resolve(), []).append(entry)
    kept = []
    for real, same in names.items():
        first, *others = sorted(same, key=lambda each: (each.is_hidden, root / each.name != real))
        kept.append(first)
        listing.passed_over += [f"{each.name} (the same file as {first.name})" for each in others]
    return kept


def _members(archive: Path, folder: str, listing: Listing, scratch: Scratch) -> list[Entry]:
    try:
        members = scratch.members(archive)
        refuse_versioned_members(members)
    except UserError as error:
        raise UserError(f"{folder[:-1]}: {error}" if folder else str(error)) from None
    entries = []
    for name, path in members.items():
        is_hidden = _is_hidden(PurePosixPath(name).parts)
        if path is None:
            listing.passed_over.append(f"{folder}{name} (a link)")
        elif is_archive(name) and not is_hidden:
            raise UserError(f"It holds another archive, {folder}{name}. Unpack it first.")
        else:
            entries.append(Entry(folder + name, path, is_hidden))
    return entries


def _in_natural_order(entries: list[Entry]) -> list[Entry]:
    if len(entries) < 2:
        return entries
    from natsort import natsort_keygen, ns

    natural = natsort_keygen(alg=ns.IGNORECASE | ns.PATH)
    return sorted(entries, key=lambda entry: (natural(entry.name), entry.name))
