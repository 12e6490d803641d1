"""Finds a public data file on disk, or downloads it once into the user's cache."""

import gzip
import hashlib
import io
import os
import zipfile
import zlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from brstudy.errors import DataUnavailable, UserError
from brstudy.support.files import write_whole
from brstudy.support.paths import cache_dir

CONNECT_SECONDS, READ_SECONDS = 3, 10
MAX_BYTES = 100 * 2**20


@dataclass(frozen=True)
class PublicFile:
    name: str
    site: str
    sha256: str  # a .gz file is hashed unpacked, since two packings of the same data can differ

    def read(self) -> bytes:
        """Return the unpacked content, once its checksum has been verified."""
        if local := self._in_data_dir():
            content = self._verified(local.read_bytes(), is_zipped=local.name != self.name)
            if content is None:
                raise UserError(
                    f"{local} is not the published file: its SHA-256 differs. "
                    f"Replace it with {self.site}/{self.name}, or read it with dataset=file."
                )
            return content
        cached = cache_dir() / "data" / self.name
        content = self._verified(cached.read_bytes()) if cached.is_file() else None
        return content or self._download(cached)

    def _in_data_dir(self) -> Path | None:
        """Find the file in `BRSTUDY_DATA_DIR`, or else its zip there or one folder below."""
        folder = os.environ.get("BRSTUDY_DATA_DIR")
        patterns = (self.name, f"{self.name}.zip", f"*/{self.name}.zip") if folder else ()
        found = (path for each in patterns for path in sorted(Path(folder or "").glob(each)))
        return next((path for path in found if path.is_file()), None)

    def _download(self, destination: Path) -> bytes:
        import requests

        url = f"{os.environ.get('BRSTUDY_DATA_URL') or self.site}/{self.name}"
        packed = bytearray()
        try:
            with requests.get(url, timeout=(CONNECT_SECONDS, READ_SECONDS), stream=True) as reply:
                reply.raise_for_status()
                for chunk in reply.iter_content(2**20):
                    packed += chunk
                    if len(packed) > MAX_BYTES:
                        break
        except requests.RequestException as error:
            raise self._unavailable(f"the download failed ({type(error).__name__})") from None
        content = self._verified(bytes(packed))
        if content is None:
            raise self._unavailable("the download has the wrong checksum")
        write_whole(destination, bytes(packed))
        return content

    def _verified(self, packed: bytes, is_zipped: bool = False) -> bytes | None:
        """Return the unpacked content, or None if it is damaged or has the wrong checksum."""
        try:
            if is_zipped:
                packed = zipfile.ZipFile(io.BytesIO(packed)).read(self.name)
            content = gzip.decompress(packed) if self.name.endswith(".gz") else packed
        except (OSError, EOFError, KeyError, zlib.error, zipfile.BadZipFile):
            return None
        return content if hashlib.sha256(content).hexdigest() == self.sha256 else None

    def _unavailable(self, reason: str) -> DataUnavailable:
        return DataUnavailable(f"{self.name} is not on disk and {reason}.")


mnist_file = partial(PublicFile, site="https://ossci-datasets.s3.amazonaws.com/mnist")


def github_file(folder: str, name: str, sha256: str) -> PublicFile:
    """Describe a file on GitHub. `folder` has the form owner/repository/commit/path."""
    return PublicFile(name, f"https://raw.githubusercontent.com/{folder}", sha256)
