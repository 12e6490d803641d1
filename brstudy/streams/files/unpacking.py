"""Unpacks archives and compressed files into a scratch folder, within a limit on their size."""

import filecmp
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

import pyarrow as pa

from brstudy.errors import UserError
from brstudy.streams.files.endings import CODECS, last_ending

MAX_BYTES = 4 * 2**30
UNMEASURED_BYTES = 2**28  # a compressed file that gives more is measured before it is kept
_BLOCK = 2**20
ArchiveMember = tuple[str, int, IO[bytes] | None]  # name, size and content (None for a link)


def check_bytes(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise UserError(f"Unpacked, it is larger than the limit of {MAX_BYTES / 2**30:g} GiB.")


class Scratch:
    """A folder for unpacked files, which limits their total size.

    Each file gets a subfolder of its own, so no name can replace another or lead outside.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.n_bytes = 0

    def members(self, archive: Path) -> dict[str, Path | None]:
        """Unpack an archive, and return its files' paths by their names. A link gets None."""
        listing = _zip_members if last_ending(archive.name) == ".zip" else _tar_members
        paths: dict[str, Path | None] = {}
        with _refusing_damage():
            for written_name, size, content in listing(archive):
                name = PurePosixPath(written_name.replace("\\", "/").lstrip("/")).as_posix()
                if content is None:
                    paths.setdefault(name, None)
                    continue
                self._count_bytes(size)
                path = self._new_path(name)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file, _BLOCK)
                earlier = paths.get(name)
                if earlier and not filecmp.cmp(earlier, path, shallow=False):
                    raise UserError(
                        f"It holds two different files named {name}, and the second may replace "
                        "or continue the first. Pack it again, with one file of each name."
                    )
                paths[name] = path
        return paths

    def decompressed(self, packed: Path) -> Path:
        """Return the path of a decompressed copy, or of the file itself if it is not compressed."""
        if last_ending(packed.name) not in CODECS:
            return packed
        path = self._new_path(packed.stem)
        with _refusing_damage():
            with packed.open("rb") as file:
                # A name such as x.parquet.gz may only tell of the format's own compression.
                if file.read(4) in (b"", b"PAR1", b"ARRO"):
                    return packed
            with _decompressing(packed) as content, path.open("wb") as file:
                n_before = self.n_bytes
                is_measured = False
                while block := content.read(_BLOCK):
                    self._count_bytes(len(block))
                    file.write(block)
                    if file.tell() > UNMEASURED_BYTES and not is_measured:
                        _measure(packed, n_before)
                        is_measured = True
        return path

    def _count_bytes(self, n_bytes: int) -> None:
        self.n_bytes += n_bytes
        check_bytes(self.n_bytes)

    def _new_path(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder), PurePosixPath(name).name)


def _measure(packed: Path, n_bytes: int) -> None:
    """Refuse a file that would exceed the limit once it is added to `n_bytes`.

    Nothing is written, since the scratch folder may lie in memory.
    """
    with _decompressing(packed) as content:
        while block := content.read(_BLOCK):
            n_bytes += len(block)
            check_bytes(n_bytes)


@contextmanager
def _decompressing(path: Path) -> Iterator[IO[bytes]]:
    codec = CODECS.get(last_ending(path.name))
    with path.open("rb") as file:
        if codec is None:
            yield file
        elif codec == "xz":
            import lzma

            with lzma.open(file) as content:
                yield content
        else:
            with pa.CompressedInputStream(file, codec) as content:
                yield content


@contextmanager
def _refusing_damage() -> Iterator[None]:
    import lzma
    import tarfile
    import zipfile
    import zlib

    damage = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, tarfile.TarError)
    try:
        yield
    except (*damage, pa.ArrowException, RuntimeError) as error:  # RuntimeError: a password
        raise UserError(f"It cannot be read: {error}") from None


def _zip_members(path: Path) -> Iterator[ArchiveMember]:
    import zipfile

    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            if stat.S_ISLNK(member.external_attr >> 16):
                yield member.filename, 0, None
            elif not member.is_dir():
                with archive.open(member) as content:
                    yield member.filename, member.file_size, content


def _tar_members(path: Path) -> Iterator[ArchiveMember]:
    import tarfile

    with _decompressing(path) as file, tarfile.open(fileobj=file, mode="r|*") as archive:
        for member in archive:
            if member.isfile():
                yield member.name, member.size, archive.extractfile(member)
            elif not member.isdir():
                yield member.name, 0, None
        # tarfile takes a cut or damaged header for the end. The real end is padded with zeros.
        padding = archive.fileobj.read(_BLOCK)
        if not padding or any(padding):
            raise tarfile.ReadError("the archive is cut off or damaged.")
