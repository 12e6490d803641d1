"""What a file's name says of its format."""

import re
from pathlib import PurePosixPath

FORMATS = {
    "delimited": (".csv", ".tsv", ".tab", ".psv", ".data", ".dat"),
    "parquet": (".parquet", ".pq", ".parq"),
    "arrow": (".feather", ".arrow", ".arrows", ".ipc"),
    "arff": (".arff",),
    "json": (".jsonl", ".ndjson", ".json"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
}
CODECS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".tgz": "gzip",
    ".bz2": "bz2",
    ".tbz2": "bz2",
    ".xz": "xz",
    ".txz": "xz",
    ".lzma": "xz",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".lz4": "lz4",
}
OTHER_PACKINGS = (".7z", ".rar", ".snappy", ".sz", ".deflate", ".lzo", ".br", ".z")
OTHER_FORMATS = (
    *(".avro", ".orc", ".db", ".sqlite", ".duckdb", ".h5", ".hdf5", ".nc", ".mat"),
    *(".pkl", ".pickle", ".npy", ".npz", ".rds", ".rdata", ".dta", ".sav", ".sas7bdat"),
)
_SERIAL = re.compile(r"\.[\d_-]+")  # as in log.csv.1


def endings(name: str) -> list[str]:
    return PurePosixPath(name.lower()).suffixes


def last_ending(name: str) -> str:
    return PurePosixPath(name.lower()).suffix


def format_of(name: str) -> str | None:
    """Return the format that the name's ending stands for, or None.

    The ending may be followed by `.gz` or `.txt`, but not by `.bak` or `.md5`.
    """
    for ending in reversed(endings(name)):
        for format_name, known in FORMATS.items():
            if ending in known:
                return format_name
        if ending not in (".txt", *CODECS, *OTHER_PACKINGS) and not _SERIAL.fullmatch(ending):
            break
    return None


def is_archive(name: str) -> bool:
    last = last_ending(name)
    if last in (".zip", ".tar", ".tgz", ".tbz2", ".txz"):
        return True
    return last in CODECS and endings(name)[-2:-1] == [".tar"]


def is_data(name: str) -> bool:
    return format_of(name) is not None or is_archive(name)
