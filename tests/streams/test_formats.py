"""What each format's cells become, alone and among other parts."""

import gzip
import io
import subprocess
import sys
import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import events_frame
from sklearn.datasets import load_svmlight_files

from brstudy.errors import UserError
from brstudy.streams.files import delimited, lines, records
from brstudy.streams.files.formats import read_table
from brstudy.streams.files.header import FileLayout
from brstudy.streams.files.sources import data_files
from brstudy.streams.files.stream import FileStream
from brstudy.tabular import raw

FRAME = events_frame(300)
ID = uuid.UUID(int=12345)


@pytest.fixture
def read(tmp_path):
    """A function that writes files into a folder, and reads that as one table."""

    def read(files, member=None, **layout):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        with data_files([tmp_path], member) as sources:
            return read_table(sources, FileLayout(**layout))

    return read


def cells(table):
    return {name: each.to_pylist() for name, each in zip(table.names, table.columns, strict=True)}


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def arrow(new=pa.ipc.new_file, **columns):
    table = pa.table(columns)
    file = io.BytesIO()
    with new(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=1)
    return file.getvalue()


def workbook(rows, **strays):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for address, value in strays.items():
        book.active[address] = value
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


TYPES = {
    "uuid": (pa.array([ID.bytes, None], pa.uuid()), str(ID)),
    "json": (pa.array(['{"a":1}', None], pa.json_()), '{"a":1}'),
    "string view": (pa.array(["a", None], pa.string_view()), "a"),
    "large string": (pa.array(["a", None], pa.large_string()), "a"),
    "dictionary": (pa.array(["a", None], pa.large_string()).dictionary_encode(), "a"),
    "decimal": (pa.array([Decimal("0.10"), None]), 0.1),
    "wide decimal": (pa.array([Decimal("0.10"), None], pa.decimal256(50, 20)), 0.1),
    "whole decimal": (pa.array([Decimal(10**17 + 1), None]), 10**17 + 1),
    "half float": (pa.array(np.array([0.5, np.nan], np.float16), from_pandas=True), 0.5),
    "time": (pa.array([time(3, 4), None], pa.time32("ms")), "03:04:00.000"),
    "duration": (pa.array([timedelta(hours=30), None]), timedelta(hours=30)),
    "period": (pa.array(pd.Series(["2024-03", None], dtype="period[M]")), datetime(2024, 3, 1)),
    "bytes": (pa.array([b"\xff", None], pa.large_binary()), None),
    "binary view": (pa.array([b"\xff", None], pa.binary_view()), None),
    "list": (pa.array([[1], None], pa.large_list(pa.int8())), None),
    "interval": (pa.array(pd.Series([pd.Interval(0, 1), None], dtype="interval")), None),
}


@pytest.mark.parametrize(("ending", "write"), [("parquet", parquet), ("feather", arrow)])
@pytest.mark.parametrize("kind", TYPES)
def test_a_typed_column_becomes_plain_values(read, ending, write, kind):
    column, expected = TYPES[kind]
    table = read({f"{n}.{ending}": write(x=column) for n in (1, 2)})
    assert cells(table)["x"] == [expected, None] * 2


def test_arrows_encodings_are_decoded(read):
    views = pa.DictionaryArray.from_arrays([1, 0], pa.array(["a", "b"], pa.string_view()))
    runs = pa.RunEndEncodedArray.from_arrays([2], [7])
    table = read({"a.arrow": arrow(pa.ipc.new_stream, views=views, runs=runs)})
    assert cells(table) == {"views": ["b", "a"], "runs": [7, 7]} and table.categorical == {0}


@pytest.fixture(scope="module")
def fresh_process(tmp_path_factory):
    """The lines that a new process prints: two files' first cells, and the libraries it loaded."""
    folder = tmp_path_factory.mktemp("fresh")
    (folder / "a.parquet").write_bytes(parquet(x=TYPES["period"][0]))
    (folder / "a.csv").write_text("x;y\n1,5;a\n2,5;b\n")
    script = """
import sys
from pathlib import Path
from brstudy.streams.files.formats import FileLayout, read_table
from brstudy.streams.files.sources import data_files

for name in ("a.csv", "a.parquet"):
    with data_files([Path(sys.argv[1], name)], None) as sources:
        print(read_table(sources, FileLayout()).columns[0][0])
print({"arff", "clevercsv", "natsort", "python_calamine", "sklearn"} & set(sys.modules))
"""
    return subprocess.check_output([sys.executable, "-c", script, folder], text=True).splitlines()


def test_a_fresh_process_knows_periods(fresh_process):
    _, period, _ = fresh_process
    assert period == "2024-03-01 00:00:00"


def test_reading_a_file_loads_no_reader_that_it_does_not_need(fresh_process):
    cell, _, libraries = fresh_process
    assert cell == "1,5"
    assert libraries == "set()"


@pytest.mark.parametrize("name", ["a.feather", "a.parquet.gzip", "000000_0"])
def test_what_pandas_writes_gives_the_samples_of_the_csv_file(tmp_path, name):
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    frame = FRAME.assign(key=pd.array([uuid.UUID(int=n).bytes for n in range(300)]))
    (frame.to_feather if "feather" in name else frame.to_parquet)(tmp_path / name)
    found, expected = (FileStream(str(tmp_path / each), "state") for each in (name, "a.csv"))
    assert found.content == expected.content


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array([90], pa.duration("s")), pa.array([90_000], pa.duration("ms"))),
        (pa.array([1], pa.timestamp("ms")), pa.array([10**9], pa.timestamp("ns"))),
        (pa.array([1], pa.int32()), pa.array([2**60 + 1])),
        (pa.array([None], pa.timestamp("ms")), pa.array([0.5])),
    ],
)
def test_parts_of_different_types_keep_their_values(read, first, second):
    table = read({"1.parquet": parquet(x=first), "2.parquet": parquet(x=second)})
    assert cells(table)["x"] == first.to_pylist() + second.to_pylist()


def test_durations_beside_bare_numbers_are_refused(read):
    with pytest.raises(UserError, match="'x' holds durations in some parts"):
        read({"1.parquet": parquet(x=[timedelta(1)]), "2.parquet": parquet(x=[5])})


def test_a_workbooks_dates_are_dates_and_its_durations_text(read):
    rows = [
        [None, "day", "at", "took", "n"],
        [None, date(2024, 1, 2), datetime(2024, 1, 2), timedelta(hours=30, seconds=5), 1],
        [None, None, datetime(2024, 1, 2, 3, 4, 5, 678000), timedelta(seconds=-61.5), 2],
    ]
    assert cells(read({"a.xlsx": workbook([[], [], *rows])})) == {
        "column 0": ["", ""],
        "day": [date(2024, 1, 2), None],
        "at": [rows[1][2], rows[2][2]],
        "took": ["30:00:05", "-0:01:01.500"],
        "n": ["1", "2"],
    }


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("XFD1048576", "stray cell"),
        ("XFD3", "stray cell"),
        ("B20000", "ends in row 303, but row 20,000 holds a stray cell"),
        ("F290", "Row 290 has a cell to the right"),
    ],
)
def test_a_stray_cell_in_a_workbook_is_refused(read, address, message):
    rows = [[], [], ["n", "state"], *([n, "a"] for n in range(300))]
    with pytest.raises(UserError, match=message):
        read({"a.xlsx": workbook(rows, **{address: "x"})})


@pytest.fixture
def two_workbooks(tmp_path):
    for n in (1, 2):
        with pd.ExcelWriter(tmp_path / f"{n}.xlsx") as book:
            pd.DataFrame({"n": [n]}).to_excel(book, sheet_name="data", index=False)
            pd.DataFrame({"about": ["x"]}).to_excel(book, sheet_name="notes", index=False)


def test_sheets_with_different_columns_are_refused_with_a_member_to_pick(read, two_workbooks):
    with pytest.raises(UserError, match=r"dataset\.member=data"):
        read({})


def test_a_sheet_is_picked_in_each_workbook_of_a_folder(read, two_workbooks):
    table = read({}, member="data")
    assert cells(table) == {"n": ["1", "2"]}
    assert "sheets not read: notes" in table.notes


@pytest.mark.parametrize("second", ["0 2:3\n1 5:4\n", "0 0:3\n1 1:4\n", "0\n1\n"])
def test_libsvm_parts_are_read_as_scikit_learn_reads_them_together(read, tmp_path, second):
    table = read({"1.svm": "1 1:1 2:2\n", "2.svm": second})
    X1, _, X2, _ = load_svmlight_files([tmp_path / "1.svm", tmp_path / "2.svm"])
    expected = np.vstack([X1.toarray(), X2.toarray()])
    if second == "0\n1\n":  # scikit-learn takes a file without features to count from 0
        expected = expected[:, 1:]
    assert np.array_equal(np.column_stack(table.columns[1:]), expected)
    assert table.names[:2] == ["label", "x0"] and cells(table)["label"] == [1, 0, 1]


def test_a_key_that_a_json_part_lacks_is_a_gap(read):
    table = read({"1.jsonl": '{"a":1,"state":"x"}', "2.jsonl": '{"state":"y","b":2.5,"a":2}'})
    assert cells(table) == {"a": [1, 2], "state": ["x", "y"], "b": [None, 2.5]}
    assert "keys that a part lacks, read as gaps: 1.jsonl (b)" in table.notes


def test_json_files_of_different_things_are_not_one_table(read):
    files = {"users.jsonl": '{"id":1,"name":"x"}', "orders.jsonl": '{"id":1,"sum":2,"state":"y"}'}
    with pytest.raises(UserError, match="different columns"):
        read(files, target="state")


@pytest.mark.parametrize("n_before", [0, 300])
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r'"say \"hi\" now"', 'say "hi" now'),
        (r'"5\""', '5"'),
        (r'"\"a\",\"b\""', '"a","b"'),
        ('"a\\\\\n\\"b\\""', 'a\\\n"b"'),
        (r'"C:\dir\"', "C:\\dir\\"),
        (r'"{""a"":""\""""}"', r'{"a":"\""}'),
    ],
)
def test_quotes_are_read_whether_doubled_or_escaped(read, n_before, written, meant):
    rows = ["text,state", *[r"D:\\x,a"] * n_before, f"{written},b", r"\N,a"]
    table = read({"a.csv": "\n".join(rows) + "\n"}, target="state")
    assert cells(table)["text"] == [r"D:\\x"] * n_before + [meant, r"\N"]


def test_a_fault_in_a_file_with_escapes_is_found_in_its_own_line(read):
    with pytest.raises(UserError, match="Line 3 has 3 fields"):
        read({"a.csv": 'text,state\n"a \\"b\\"",x\n1,2,3\n'}, target="state")


@pytest.mark.parametrize("separator", [",", " ", "\t"])
def test_rs_header_without_a_name_for_the_row_numbers_is_read(read, separator):
    text = '"lux","state"\n"1",200.5,"a"\n"2",7.5,"b"\n"4",3.5,"a"\n'.replace(",", separator)
    found = cells(read({"a.txt": text}))
    expected = pd.read_csv(io.StringIO(text), sep=separator)
    assert list(map(float, found["lux"])) == list(expected["lux"])
    assert found["state"] == list(expected["state"])


@pytest.mark.parametrize("text", ["lux,state\n20,5,a\n19,5,b\n", "id,state\n1,a,x\n2,a,y\n"])
def test_a_header_that_may_lack_another_name_is_refused(read, text):
    with pytest.raises(UserError, match="header has 2 names, but the rows have 3 fields"):
        read({"a.csv": text}, target="state")


@pytest.mark.parametrize(
    ("tickers", "names"),
    [(["A"], ["Close", "Volume"]), (["A", "B"], ["Close A", "Close B", "Volume A", "Volume B"])],
)
def test_pandas_header_of_several_levels_is_read(read, tickers, names):
    frame = pd.DataFrame(
        np.random.default_rng(0).random((9, len(names))),
        pd.date_range("2024-01-01", periods=9, name="Date"),
        pd.MultiIndex.from_product([["Close", "Volume"], tickers], names=["Price", "Ticker"]),
    )
    table = read({"a.csv": frame.to_csv()}, target=names[0])
    assert table.names == ["Date", *names]
    assert np.array_equal(np.column_stack(table.columns[1:]), frame)


@pytest.mark.parametrize(
    ("row", "is_header"), [("degC,kW,,", True), ("hot,high,west,ok", False), ("hot,1,,", False)]
)
def test_only_a_row_of_units_is_called_a_header(tmp_path, row, is_header):
    (tmp_path / "a.csv").write_text(FRAME.to_csv(index=False).replace("\n", f"\n{row}\n", 1))
    with pytest.raises(UserError, match=r"line 2.*is not a number") as refusal:
        FileStream(str(tmp_path / "a.csv"), "state")
    assert ("further header row" in str(refusal.value)) == is_header


@pytest.mark.parametrize("headed", [0, 1])
def test_a_part_without_a_header_takes_that_of_the_other(read, tmp_path, headed):
    halves = (FRAME[:150], FRAME[150:])
    files = {f"{n}.csv": halves[n].to_csv(index=False, header=n == headed) for n in (0, 1)}
    table = read(files, target="state", as_written=["state"])
    assert cells(table) == FRAME.to_dict("list")
    assert table.notes[1:] == [
        f"without a header, so read under that of the other parts: {1 - headed}.csv"
    ]


def test_a_part_without_a_header_is_refused_if_its_columns_differ(read):
    other = FRAME.iloc[:, ::-1].to_csv(index=False, header=False)
    with pytest.raises(UserError, match=r"2\.csv \(4 without a header\)\. Give each part a header"):
        read({"1.csv": FRAME.to_csv(index=False), "2.csv": other}, target="state")


@pytest.mark.parametrize("ending", ["csv", "jsonl", "arff", "libsvm"])
def test_an_endless_line_is_refused(read, monkeypatch, ending):
    monkeypatch.setattr(lines, "MAX_DELIMITED_LINE" if ending == "csv" else "MAX_LINE", 1000)
    with pytest.raises(UserError, match="line is longer than the limit of 1,000"):
        read({f"a.{ending}.gz": gzip.compress(b"1" * 5000)})


def test_a_json_array_may_be_longer_than_a_line(read, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE", 1000)
    assert len(read({"a.json": FRAME.to_json(orient="records")})) == 300


def test_a_json_array_has_a_limit_of_its_own(read, monkeypatch):
    monkeypatch.setattr(records, "MAX_ARRAY", 1000)
    with pytest.raises(UserError, match="Write it as JSON Lines"):
        read({"a.json": FRAME.to_json(orient="records")})


def test_too_many_cells_are_refused_before_they_are_parsed(read, monkeypatch):
    monkeypatch.setattr(raw, "MAX_CELLS", 1000)
    monkeypatch.setattr(delimited, "MAX_CELLS", 1000)
    monkeypatch.setattr(delimited.arrow_csv, "read_csv", None)
    with pytest.raises(UserError, match="more than 1,000 cells"):
        read({"a.csv": "n,state\n" + "1,a\n" * 1000})


@pytest.mark.parametrize("word", ["plain", "a, b", "two\nlines"])
def test_a_file_of_many_blocks_keeps_its_order(read, monkeypatch, word):
    monkeypatch.setattr(delimited, "_BLOCK", 1000)
    frame = pd.DataFrame({"n": range(5000), "text": ["x"] * 300 + [word] * 4700})
    found = cells(read({"a.csv": frame.to_csv(index=False)}))
    assert list(map(float, found["n"])) == list(frame["n"]) and found["text"] == list(frame["text"])


def test_a_row_of_gaps_is_a_row_and_an_empty_one_is_not(read):
    assert len(read({"a.csv": "n,state\n1,a\nNA,\n,\n2,b\n,\n"}, target="state")) == 3


@pytest.mark.parametrize(
    ("name", "advice"), [("a.csv.snappy", "Unpack it first"), ("a.avro", "Save it as Parquet")]
)
def test_a_format_that_is_not_read_is_not_taken_for_an_encoding(read, name, advice):
    with pytest.raises(UserError, match=advice):
        read({name: b"\xff\x00\x81"})
