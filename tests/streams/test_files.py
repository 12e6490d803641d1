import bz2
import gzip
import io
import unicodedata

import numpy as np
import pandas as pd
import pytest
from helpers import events_frame

from brstudy.errors import UserError
from brstudy.streams.files.encoding import encode_rows
from brstudy.streams.files.stream import FileStream

FRAME = events_frame(300)
CLEAN = FRAME.to_csv(index=False)
TIMES = pd.date_range("2024-03-01", periods=len(FRAME), freq="5h")
ARFF = (
    "@relation r\n@attribute when date 'yyyy-MM-dd'\n"
    "@attribute temp numeric\n@attribute load real\n"
    "@attribute site {west,north,south}\n@attribute state {ok,fault}\n\n@data\n\n"
) + "".join(f"{t:%Y-%m-%d},{row},\n" for t, row in zip(TIMES, CLEAN.splitlines()[1:], strict=True))


@pytest.fixture
def read(tmp_path):
    def read(content, name="events.csv", **options):
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return FileStream(str(tmp_path / name), **{"target": "state"} | options)

    return read


def with_cell(column, row, value, frame=FRAME):
    frame = frame.astype({column: object})
    frame.loc[row, column] = value
    return frame


def parquet(frame):
    frame.to_parquet(file := io.BytesIO())
    return file.getvalue()


def dated(style):
    return FRAME.assign(when=TIMES.strftime(style)), {"time": "when"}


SAME_AS_CLEAN = {
    "reversed columns": (FRAME.iloc[:, ::-1], {}),
    "no header": (FRAME.to_csv(index=False, header=False), {"target": -1}),
    "header, target by position": (CLEAN, {"target": 3}),
    "numbered header": (FRAME.set_axis(range(4), axis=1), {"target": 3}),
    "spreadsheet": (
        "\ufeffPlant;;;\r\n;;;\r\n" + FRAME.to_csv(index=False, sep=";", decimal=",") + ";;;",
        {},
    ),
    "export details": ("Exported by,someone\nRows,300\n\n" + CLEAN, {}),
    "tabs": (FRAME.to_csv(index=False, sep="\t"), {"name": "events.tsv"}),
    "pipes": (FRAME.to_csv(index=False, sep="|"), {}),
    "quoted decimal commas": (FRAME.to_csv(index=False, decimal=","), {}),
    "old Mac line ends": (CLEAN.replace("\n", "\r"), {}),
    "spaces and a last separator": (CLEAN.replace(",", " , ").replace("\n", ",\n"), {}),
    "capitals": (CLEAN.upper(), {"name": "EVENTS.CSV"}),
    "one other spelling": (with_cell("state", 5, FRAME["state"][5].upper() + "."), {}),
    "signed labels": (FRAME.replace({"fault": "-1", "ok": "1.0"}), {}),
    "gzip": (gzip.compress(CLEAN.encode()), {"name": "events.csv.gz"}),
    "bzip2": (bz2.compress(CLEAN.encode()), {"name": "events [1].csv.bz2"}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "parquet": (
        parquet(FRAME.astype({"site": "category"}).assign(at=TIMES)),
        {"name": "e.parquet"},
    ),
    "arff": (ARFF, {"name": "events.arff", "target": None}),
    "pandas index": (FRAME.to_csv(), {}),
    "ids and constants": (
        FRAME.assign(
            key=[f"k{i}" for i in range(300)],
            unit=1,
            epoch=TIMES.astype("int64"),
            userId=np.random.default_rng(0).permutation(300),
        ),
        {},
    ),
    "dropped": (FRAME.assign(note=FRAME["temp"]), {"drop": ["NOTE"]}),
    "iso times": dated("%Y-%m-%dT%H:%M:%S+01:00"),
    "day first": dated("%d/%m/%Y %H:%M"),
    "month first": dated("%m/%d/%Y"),
    "month names": dated("%d %b %Y"),
}


@pytest.mark.parametrize("variant", SAME_AS_CLEAN)
def test_an_ordinary_variant_gives_the_clean_files_samples(read, variant):
    content, options = SAME_AS_CLEAN[variant]
    for found, expected in zip(
        read(content, **options).arrays(), read(CLEAN).arrays(), strict=True
    ):
        assert np.array_equal(found, expected)


def test_the_clean_file_is_read_as_pandas_reads_it(read):
    stream = read(CLEAN)
    X, y = stream.arrays()
    assert np.array_equal(X, pd.get_dummies(FRAME[["load", "temp", "site"]]).to_numpy(float))
    assert list(np.array(stream.vocabulary()["classes"])[y]) == list(FRAME["state"])
    assert np.array_equal(encode_rows(FRAME, stream.vocabulary()), X)


def test_gaps_are_counted_and_rows_without_a_label_are_skipped(read):
    frame = with_cell("state", [7, 8], ["", "?"], with_cell("temp", [0, 3, 4], ["", "-", "?"]))
    stream = read(with_cell("site", 1, "", frame))
    X, notes = stream.arrays()[0], "\n".join(stream.notes())
    assert X.shape == (298, 5) and np.isnan(X).sum() == 3 + 3
    assert "temp (3), site (1)" in notes and "skipped: 2" in notes


def test_the_user_is_told_what_became_of_each_column(read):
    notes = "\n".join(read(FRAME.assign(id=range(300), at=TIMES, unit=1, blank="")).notes())
    assert (
        "id (a row number or timestamp), at (a timestamp), unit (constant), blank (empty)" in notes
    )


def test_accents_in_either_form_are_one_class(read):
    frame = FRAME.replace({"fault": "défaut"})
    row = frame["state"].eq("défaut").idxmax()
    stream = read(with_cell("state", row, unicodedata.normalize("NFD", "défaut"), frame))
    assert stream.vocabulary()["classes"] == ["défaut", "ok"]


def test_thousands_marks_are_read_when_the_file_shows_its_style(read):
    frame = FRAME.assign(temp=[f"{1000 + 7 * i % 90:,}" for i in range(300)])
    assert read(frame).arrays()[0].max() == 1089


def test_a_mark_that_is_present_or_blank_is_a_feature(read):
    stream = read(FRAME.assign(flag=["x", ""] * 150))
    assert [1, 0, 1, 0] in stream.arrays()[0][:4].T.tolist()


def test_a_head_knows_no_later_class_or_category(read):
    late = with_cell("site", 290, "east", with_cell("state", 295, "alarm"))
    stream, head = read(late), read(CLEAN).head(100)
    assert (stream.schema.n_features, stream.schema.n_classes) == (6, 3)
    assert stream.head(100).content == head.content != stream.content
    assert stream.head(100).schema == head.schema


AMBIGUOUS_COMMAS = FRAME.assign(temp=[f"{1 + i % 7},{100 + i}" for i in range(300)]).drop(
    columns="load"
)
MIXED_CASE = FRAME.assign(state=["a", "A", "b"] * 100)
REFUSALS = {
    "columns are: temp, load, site, state": (CLEAN, {"target": None}),
    "Did you mean 'state'.*load, site, state, temp": (CLEAN, {"target": "staet"}),
    "Unknown column for dataset.target 'fault'": (CLEAN, {"target": "fault"}),
    "columns are 0 to 3": (CLEAN, {"target": 4}),
    "is empty": (" \n\n", {}),
    "no rows": ("temp,state\n", {}),
    "only the class 'ok'": (FRAME.assign(state="ok"), {}),
    "looks continuous": (CLEAN, {"target": "temp"}),
    "300 classes": (FRAME.assign(state=[f"c{i}" for i in range(300)]), {}),
    "Line 302 has 3 fields": (CLEAN + "1,2,west\n", {}),
    "Line 2 has 5 fields": (CLEAN.replace("state\n", "state\n1,2,3,west,ok\n"), {}),
    "Line 3 has a misplaced quote": ('a,state\n1,x\n"2,y\n3,x\n', {}),
    "line 11, column 'temp', 'warm' is not a number": (with_cell("temp", 9, "warm"), {}),
    "'degC' is not a number": (CLEAN.replace("state\n", "state\ndegC,kW,,\n"), {}),
    "row of totals": (CLEAN + "Total,150.1,,\n", {}),
    "decimal comma or a thousands comma": (AMBIGUOUS_COMMAS, {}),
    "merge_spellings": (MIXED_CASE, {}),
    "a class or a missing label": (with_cell("state", 4, "NA"), {}),
    "not in time order: in line 8": (
        with_cell("when", 6, "2020-01-01", dated("%Y-%m-%d")[0]),
        {"time": "when"},
    ),
    "'soon' is not a time": (with_cell("when", 6, "soon", dated("%Y-%m-%d")[0]), {"time": "when"}),
    "Name its encoding": (CLEAN.replace("ok", "né").encode("cp1252"), {}),
    "Several columns are named 'temp'": (CLEAN.replace("load", "temp"), {}),
    "6,001 columns; the limit": ("state" + ",x" * 6000 + "\na" + ",1" * 6000, {}),
    "6,000 features; the limit": (
        pd.DataFrame({f"c{c}": [f"v{i % 100}" for i in range(300)] for c in range(60)}).assign(
            state=FRAME["state"]
        ),
        {},
    ),
    "No column is left": (FRAME[["state"]].assign(id=range(300)), {}),
    "not a Parquet file": (CLEAN, {"name": "e.parquet"}),
    "not valid ARFF.*data row 301": (ARFF + "2025-01-01,1,2,east,ok\n", {"name": "e.arff"}),
    "cannot be read": (CLEAN, {"name": "e.csv.gz"}),
    "Save the sheet as CSV": (CLEAN, {"name": "e.xlsx"}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_its_cause(read, message):
    content, options = REFUSALS[message]
    with pytest.raises(UserError, match=message):
        read(content, **options)


def test_each_doubt_has_a_setting_that_settles_it(read):
    assert read(AMBIGUOUS_COMMAS, decimal="comma").arrays()[0].max() < 8
    assert read(AMBIGUOUS_COMMAS, decimal="point").arrays()[0].max() > 7000
    assert [read(MIXED_CASE, merge_spellings=m).schema.n_classes for m in (True, False)] == [2, 3]
    assert read(FRAME.assign(km=range(300)), keep=["km"]).schema.n_features == 6
    doubtful = with_cell("state", 4, "NA")
    assert [read(doubtful, gaps=gaps).n_samples for gaps in (["NA"], [])] == [299, 300]
    assert read(FRAME.assign(site=[1, 5, 9] * 100), categorical=["site"]).schema.n_features == 5
