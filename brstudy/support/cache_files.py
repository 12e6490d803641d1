"""Files in the user's cache. Each opens with its checksum, so a damaged one counts as absent."""

import hashlib
from contextlib import suppress
from pathlib import Path

from brstudy.support.files import write_whole

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def read_cached(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def write_cached(path: Path, content: bytes) -> None:
    with suppress(OSError):  # a cache that cannot be written only costs time
        write_whole(path, hashlib.sha256(content).digest() + content)
