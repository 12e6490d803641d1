"""Which files are read, how often and in which order."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import warnings
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

from brstudy.errors import UserError
from brstudy.streams.files import unpacking
from brstudy.streams.files.formats import read_table
from brstudy.streams.files.header import FileLayout
from brstudy.streams.files.sources import data_files, matching_paths

DAYS = pd.date_range("2023-01-01", "2024-12-31")
FRAME = pd.DataFrame({"n": range(len(DAYS)), "year": DAYS.year, "month": DAYS.month})
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "lz4": lambda content: pa.compress(content, "lz4", asbytes=True),
}


def read(path, member=None):
    with data_files(matching_paths(str(path)), member) as sources:
        table = read_table(sources, FileLayout())
    columns = dict(zip(table.names, table.columns, strict=True))
    return pa.table(columns).to_pydict(), "\n".join(table.notes)


def numbers(path, member=None):
    return read(path, member)[0]["n"]


def csv(*values):
    return ("n,state\n" + "".join(f"{value},a\n" for value in values)).encode()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # zipfile warns of names that come twice
        for name, content in members:
            archive.writestr(name, content)
    return file.getvalue()


def tarred(members):
    """Pack the members as a tar archive. One whose content is text becomes a link."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, content in members:
            about = tarfile.TarInfo(name)
            if isinstance(content, str):
                about.type = tarfile.SYMTYPE
                about.linkname = content
                archive.addfile(about)
            else:
                about.size = len(content)
                archive.addfile(about, io.BytesIO(content))
    return file.getvalue()


@pytest.fixture
def hive(tmp_path):
    folder = tmp_path / "table"
    FRAME.to_parquet(
        folder, partition_cols=["year", "month"], basename_template="part-{i}.parquet", index=False
    )
    return write(folder, {"_SUCCESS": b"", "year=2023/month=1/.part-0.parquet.crc": b"x"})


@pytest.mark.parametrize(
    "pattern", ["", "year=*/month=*/part-0.parquet", "**/*.parquet", "**", "**/**/*", "*", "*/*"]
)
def test_nested_folders_give_every_row_once_with_their_partitions(hive, pattern):
    found, notes = read(hive / pattern)
    assert found == FRAME.to_dict("list")
    assert "24 parts: year=2023/month=1/part-0.parquet, year=2023/month=2/" in notes
    assert "not read" not in notes and "passed over" not in notes


def test_a_partition_that_all_matches_share_is_a_column_too(hive):
    assert read(hive / "year=2024/*/*")[0] == FRAME.query("year == 2024").to_dict("list")


@pytest.fixture
def files_of_one_name(tmp_path):
    names = ["9/2/data.csv", "9/10/data.csv", "10/2/data.csv", "10/10/data.csv"]
    return write(tmp_path, {name: csv(n) for n, name in enumerate(names)})


def test_files_of_one_name_are_ordered_by_their_whole_paths(files_of_one_name):
    assert numbers(files_of_one_name) == numbers(files_of_one_name / "*/*/data.csv") == [0, 1, 2, 3]


def test_a_member_may_name_a_files_folder(files_of_one_name):
    assert numbers(files_of_one_name, "10/*") == [2, 3]


def test_partition_values_are_those_that_were_written(tmp_path):
    frame = pd.DataFrame(
        {
            "n": [0, 1, 2],
            "site": ["São Paulo/SP", "a=b 100%", None],
            "_rate": [0.5, None, -2.25],
            "version": ["1.1", "1.10", "2"],
        }
    )
    folder = tmp_path / "table"
    frame.to_parquet(folder, partition_cols=["site", "_rate", "version"], index=False)
    found = pd.DataFrame(read(folder)[0]).sort_values("n", ignore_index=True)
    pd.testing.assert_frame_equal(found, frame)


def test_a_column_that_the_file_holds_is_not_added_again(tmp_path):
    write(tmp_path, {"N=7/day=01/a.csv": csv(1), "N=8/day=02/a.csv": csv(2)})
    assert read(tmp_path)[0] == {"n": [1, 2], "state": ["a", "a"], "day": [1, 2]}


def test_a_link_does_not_double_a_file(tmp_path):
    write(tmp_path, {"2024/d1.csv": csv(1), "2024/d2.csv": csv(2)})
    (tmp_path / "0_latest.csv").symlink_to("2024/d2.csv")
    (tmp_path / "1_current").symlink_to("2024")
    (tmp_path / "2024/up").symlink_to("..")
    found, notes = read(tmp_path)
    assert found["n"] == [1, 2]
    assert "0_latest.csv (the same file as 2024/d2.csv)" in notes


def test_copies_are_named(tmp_path):
    files = {"a.csv": csv(1), "b.csv": csv(2), "c.zip": zipped([("a.csv", csv(1))])}
    assert "each of them read: (a.csv, c.zip/a.csv)" in read(write(tmp_path, files))[1]


def test_a_folder_of_hidden_files_names_them(tmp_path):
    with pytest.raises(UserError, match=r"no data file.*dataset\.member.*_a\.csv, _b\.csv"):
        read(write(tmp_path, {"_a.csv": csv(1), "_b.csv": csv(2)}))


def test_a_packed_file_under_a_plain_name_is_not_taken_for_an_encoding(tmp_path):
    with pytest.raises(UserError, match="It is packed"):
        read(write(tmp_path, {"a.csv": gzip.compress(csv(1))}))


def test_a_link_to_nothing_is_refused(tmp_path):
    write(tmp_path, {"d1.csv": csv(1)})
    (tmp_path / "d2.csv").symlink_to("gone.csv")
    with pytest.raises(UserError, match=r"d2\.csv is a link to nothing"):
        read(tmp_path)


def test_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UserError, match="is a pipe"):
        read(tmp_path / "pipe")


def test_each_file_that_is_passed_over_is_named(tmp_path):
    others = ["d2.txt", "d1.csv.bak", "_old/d1.csv", ".d0.csv", "d3.json"]
    write(tmp_path, dict.fromkeys(["d1.csv", ".trash/d1.csv", *others], csv(1)))
    write(tmp_path, {"d4.csv": b"", "d5.csv.gz": gzip.compress(b""), "d6.csv": csv()})
    found, notes = read(tmp_path)
    assert found["n"] == [1]
    assert all(name in notes for name in [*others, ".trash/", "empty files: d4.csv, d5.csv.gz"])


def test_a_member_may_ask_for_a_hidden_file(tmp_path):
    write(tmp_path, {"d1.csv": csv(2), "_old/d1.csv": csv(1)})
    assert numbers(tmp_path, "_old/*") == [1]


def test_a_pattern_may_ask_for_a_hidden_file(tmp_path):
    write(tmp_path, {"_0.csv": csv(0), "a.csv": csv(1), "_temporary/a.csv": csv(1)})
    assert sorted(numbers(tmp_path / "**/*.csv")) == [0, 1]


@pytest.mark.parametrize("second", [b'{"n":2}\n{"n":3}\n', b'[\n {"n":2},\n {"n":3}\n]'])
def test_records_beside_json_lines_are_read_and_a_description_is_named(tmp_path, second):
    write(tmp_path, {"d1.jsonl": b'{"n":1}\n', "d2.json": second, "about.json": b'{"n":3}\n'})
    found, notes = read(tmp_path)
    assert found["n"] == [1, 2, 3] and "about.json" in notes


def test_a_member_that_matches_nothing_is_refused_even_beside_one_file(tmp_path):
    with pytest.raises(UserError, match=r"matches none of its files: a\.csv"):
        read(write(tmp_path, {"a.csv": csv(1)}), "b.csv")


VERSION_LOGS = {
    "Delta Lake": "_delta_log/00000000000000000000.json",
    "Iceberg": "metadata/00001-5d2c.metadata.json",
    "Hudi": ".hoodie/hoodie.properties",
}


@pytest.mark.parametrize(("kind", "log"), VERSION_LOGS.items())
def test_a_table_that_keeps_old_files_is_refused(hive, tmp_path, kind, log):
    write(hive, {log: b"{}"})
    write(tmp_path / "packed", {"t.zip": zipped([(f"t/{log}", "{}"), ("t/a.csv", csv(1))])})
    for path in ("table", "t*", "table/**/*.parquet", "table/year=2024", "packed/t.zip"):
        with pytest.raises(UserError, match=f"{kind} table.*Export"):
            read(tmp_path / path)


@pytest.mark.parametrize("log", VERSION_LOGS.values())
def test_a_single_file_of_a_table_that_keeps_old_files_is_read(hive, log):
    write(hive, {log: b"{}"})
    assert len(numbers(hive / "year=2024/month=1/part-0.parquet")) == 31


@pytest.mark.parametrize("url", ["s3://bucket/x.csv", "https://me:secret@host.invalid/x.csv"])
def test_a_url_is_refused_without_being_repeated(url):
    with pytest.raises(UserError, match=r"is a URL.*Download") as refusal:
        matching_paths(url)
    assert "secret" not in str(refusal.value)


def packed_twice(ending):
    """Return the rows 0 to 5000 in two compressed pieces, as appending leaves them."""
    pack = PACKERS[ending]
    return pack(csv(*range(5000))) + pack(b"5000,a\n")


@pytest.mark.parametrize("ending", PACKERS)
def test_a_compressed_file_is_read_whole(tmp_path, ending):
    name = f"a.csv.{ending}"
    assert numbers(write(tmp_path, {name: packed_twice(ending)}) / name) == list(range(5001))


@pytest.mark.parametrize("ending", PACKERS)
def test_a_compressed_file_that_is_cut_off_is_refused(tmp_path, ending):
    name = f"a.csv.{ending}"
    packed = packed_twice(ending)
    with pytest.raises(UserError, match="cannot be read"):
        read(write(tmp_path, {name: packed[: len(packed) // 2]}) / name)


@pytest.fixture(params=PACKERS)
def odd_tar(tmp_path, request):
    """A folder with a compressed tar archive that holds a link, and names that lead outside."""
    members = [
        ("./b/a.csv", csv(2)),
        ("../a.csv", csv(1)),
        ("c.csv", "b/a.csv"),
        (str(tmp_path / "outside.csv"), csv(3)),
    ]
    return write(tmp_path, {f"t.tar.{request.param}": PACKERS[request.param](tarred(members))})


def test_a_tar_archive_is_read_without_its_links(odd_tar):
    found, notes = read(odd_tar)
    assert sorted(found["n"]) == [1, 2, 3]
    assert "c.csv (a link)" in notes


def test_a_name_in_a_tar_archive_writes_no_file_outside(odd_tar):
    read(odd_tar)
    assert not (odd_tar / "outside.csv").exists()


@pytest.mark.parametrize("n_bytes", [1024, 1100, 1540])
def test_a_tar_archive_that_is_cut_off_is_refused(tmp_path, n_bytes):
    packed = tarred([("a.csv", csv(1)), ("b.csv", csv(2))])
    with pytest.raises(UserError, match="cannot be read"):
        read(write(tmp_path, {"t.tar": packed[:n_bytes]}))


@pytest.mark.parametrize(("ending", "pack"), [("zip", zipped), ("tar", tarred)])
def test_members_of_one_name_never_replace_each_other(tmp_path, ending, pack):
    for year in (1, 2):
        members = [(f"{month}/d.csv", csv(10 * year + month)) for month in (2, 1, 1)]
        write(tmp_path, {f"{year}/t.{ending}": pack(members)})
    assert numbers(tmp_path) == [11, 12, 21, 22]


@pytest.mark.parametrize(("ending", "pack"), [("zip", zipped), ("tar", tarred)])
def test_different_members_of_one_name_are_refused(tmp_path, ending, pack):
    write(tmp_path, {f"1.{ending}": pack([("d.csv", csv(1))])})
    write(tmp_path, {f"3.{ending}": pack([("d.csv", csv(1)), ("d.csv", csv(2))])})
    with pytest.raises(UserError, match=r"3\....: It holds two different files named d\.csv"):
        read(tmp_path)


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv.gz": gzip.compress(csv(*[1] * 3000))},
        {"a.jsonl.gz": gzip.compress(b" " * 12_000)},
        {"a.zip": zipped([("a.csv.gz", gzip.compress(csv(*[1] * 3000)))])},
        {"a.tgz": gzip.compress(tarred([("a.csv", csv(*[1] * 3000))]))},
        {f"{n}.csv.gz": gzip.compress(csv(*[1] * 1000)) for n in range(3)},
    ],
)
def test_the_limit_holds_for_all_that_is_unpacked(tmp_path, monkeypatch, files):
    monkeypatch.setattr(unpacking, "MAX_BYTES", 10_000)
    with pytest.raises(UserError, match="larger than the limit"):
        read(write(tmp_path, files))


@pytest.fixture
def small_scratch(tmp_path, monkeypatch):
    """A scratch folder with a limit of 8 MiB, which measures all but the smallest files first."""
    monkeypatch.setattr(unpacking, "MAX_BYTES", 2**23)
    monkeypatch.setattr(unpacking, "UNMEASURED_BYTES", 1000)
    return unpacking.Scratch(tmp_path)


def test_a_file_beyond_the_limit_is_not_written_out(tmp_path, small_scratch):
    write(tmp_path, {"big.gz": gzip.compress(bytes(2**24))})
    with pytest.raises(UserError, match="larger than the limit"):
        small_scratch.decompressed(tmp_path / "big.gz")
    assert small_scratch.n_bytes <= 2**20


def test_a_measured_file_within_the_limit_is_written_whole(tmp_path, small_scratch):
    write(tmp_path, {"fits.gz": gzip.compress(bytes(2**22))})
    assert small_scratch.decompressed(tmp_path / "fits.gz").stat().st_size == 2**22
