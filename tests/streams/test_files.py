import bz2
import gzip
import io
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import events_frame
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from brstudy.errors import UserError
from brstudy.streams.base import Leak
from brstudy.streams.files.stream import FileStream

FRAME = events_frame(300)
CLEAN = FRAME.to_csv(index=False)
TIMES = pd.date_range("2024-03-01", periods=len(FRAME), freq="5h")
ARFF = (
    "@relation r\n@attribute when date 'yyyy-MM-dd'\n"
    "@attribute temp numeric\n@attribute load real\n"
    "@attribute site {west,north,south}\n@attribute state {ok,fault}\n\n@data\n\n"
) + "".join(f"{t:%Y-%m-%d},{row},\n" for t, row in zip(TIMES, CLEAN.splitlines()[1:], strict=True))


def with_cell(column, row, value, frame=FRAME):
    frame = frame.astype({column: object})
    frame.loc[row, column] = value
    return frame


def parquet(frame):
    file = io.BytesIO()
    frame.to_parquet(file)
    return file.getvalue()


def workbook(frame):
    file = io.BytesIO()
    frame.to_excel(file, index=False, startrow=2)
    return file.getvalue()


def archive(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as packed:
        for name, text in members.items():
            packed.writestr(name, text)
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
    "arff as Weka allows it": (
        ARFF.replace("temp numeric", "temp\tINTEGER % remark")
        .replace(",\n", " {2} % weight\n")
        .replace(",north,", "\t'north' "),
        {"name": "events.arff", "target": None},
    ),
    "arff in an archive": (
        archive({"README": "x", "e.arff.txt": ARFF}),
        {"name": "e.zip", "target": None},
    ),
    "json lines": (FRAME.to_json(orient="records", lines=True), {"name": "e.jsonl"}),
    "json array": (FRAME.to_json(orient="records", indent=1), {"name": "e.json"}),
    "workbook": (workbook(FRAME.assign(at=TIMES)), {"name": "e.xlsx"}),
    "float32": (parquet(FRAME.astype({"temp": "float32"})), {"name": "e.parquet"}),
    "days in an archive": (
        archive(
            {
                f"d{n}.csv": FRAME[start : start + 100].to_csv(index=False)
                for n, start in ((10, 200), (9, 100), (1, 0))
            }
        ),
        {"name": "e.zip"},
    ),
    "newest first": (dated("%Y-%m-%d")[0][::-1], {}),
    "newest first, in seconds": (FRAME.assign(ts=TIMES.astype("int64") // 10**6)[::-1], {}),
    "shuffled, with a time column": (
        dated("%d.%m.%y %H:%M")[0].sample(frac=1, random_state=0),
        {"time": "when"},
    ),
    "unordered dates, in the file's order": (
        FRAME.assign(born=TIMES[::-1].to_series().sample(frac=1, random_state=0).to_numpy()),
        {"order": "file"},
    ),
    "twelve-hour clock": dated("%m/%d/%Y %I:%M:%S %p"),
    "a late odd number": (with_cell("temp", 280, f"+{FRAME['temp'][280]} €"), {}),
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
    assert list(np.array(stream.encoder().target.classes)[y]) == list(FRAME["state"])


def test_a_files_encoder_gives_the_same_features_for_its_frame(read):
    stream = read(CLEAN)
    assert np.array_equal(stream.encoder().encode(FRAME).features, stream.arrays()[0])


@pytest.fixture
def with_gaps(read):
    """A stream with gaps in a number, in a category and in the labels."""
    frame = with_cell("temp", [0, 3, 4], ["", "-", "?"])
    frame = with_cell("site", 1, "", frame)
    return read(with_cell("state", [7, 8], ["", "?"], frame))


def test_gaps_become_nan_and_are_counted(with_gaps):
    assert np.isnan(with_gaps.arrays()[0]).sum() == 3 + 3
    assert "temp (3), site (1)" in "\n".join(with_gaps.notes())


def test_rows_without_a_label_are_skipped_and_counted(with_gaps):
    assert with_gaps.arrays()[0].shape == (298, 5)
    assert "nor scored: 2" in "\n".join(with_gaps.notes())


def test_the_user_is_told_what_became_of_each_column(read):
    notes = "\n".join(read(FRAME.assign(id=range(300), at=TIMES, unit=1, blank="")).notes())
    assert "id (a row number or timestamp), at (the time column, in order)" in notes
    assert "unit (constant), blank (empty)" in notes


def test_accents_in_either_form_are_one_class(read):
    frame = FRAME.replace({"fault": "défaut"})
    row = frame["state"].eq("défaut").idxmax()
    stream = read(with_cell("state", row, unicodedata.normalize("NFD", "défaut"), frame))
    assert stream.encoder().target.classes == ["défaut", "ok"]


def test_thousands_marks_are_read_when_the_file_shows_its_style(read):
    frame = FRAME.assign(temp=[f"{1000 + 7 * i % 90:,}" for i in range(300)])
    assert read(frame).arrays()[0].max() == 1089


def test_a_mark_that_is_present_or_blank_is_a_feature(read):
    stream = read(FRAME.assign(flag=["x", ""] * 150))
    assert [1, 0, 1, 0] in stream.arrays()[0][:4].T.tolist()


def test_a_head_knows_no_later_class_or_category(read):
    late = with_cell("site", 290, "east", with_cell("state", 295, "alarm"))
    stream = read(late)
    head = read(CLEAN).head(100)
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
    "300 classes": (FRAME.assign(state=[f"c{i}" for i in range(300)]), {}),
    "Line 302 has 3 fields": (CLEAN + "1,2,west\n", {}),
    "Line 2 has 5 fields": (CLEAN.replace("state\n", "state\n1,2,3,west,ok\n"), {}),
    "Line 3 has a misplaced quote": ('a,state\n1,x\n"2,y\n3,x\n', {}),
    "line 11, column 'temp', 'warm' is not a number": (with_cell("temp", 9, "warm"), {}),
    "'degC' is not a number": (CLEAN.replace("state\n", "state\ndegC,kW,,\n"), {}),
    "line 302, the last, the label 'fa' may be a cut-off 'fault'": (CLEAN + "1,2,west,fa", {}),
    "Line 4 has a misplaced quote": ('a,state\n1,x\n1,y\n2,"y\n3,x\n', {}),
    "line 3, column 'n', '1.234' could have a decimal point": ("n;state\n987;a\n1.234;b\n", {}),
    "'Ca' may or may not mean 'CA'": (
        FRAME.assign(state=["CA"] * 200 + ["Ca"] * 9 + ["NY"] * 91),
        {},
    ),
    "'côté' may or may not mean": (
        with_cell("state", 7, "côté", FRAME.replace({"ok": "côte"})),
        {},
    ),
    "Line 2 is not valid JSON": ('{"a":1,"state":"x"}\n{"a":', {"name": "e.jsonl"}),
    "not valid libsvm": ("1 2:x\n", {"name": "e.libsvm", "target": None}),
    "row of totals": (CLEAN + "Total,150.1,,\n", {}),
    "decimal comma or a thousands comma": (AMBIGUOUS_COMMAS, {}),
    "merge_spellings": (MIXED_CASE, {}),
    "a class or a missing label": (with_cell("state", 4, "NA"), {}),
    "not in the order of when.*dataset.time=COLUMN.*dataset.order=file": (
        with_cell("when", 6, "2020-01-01", dated("%Y-%m-%d")[0]),
        {},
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
    "not a workbook": (CLEAN, {"name": "e.xlsx"}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_its_cause(read, message):
    content, options = REFUSALS[message]
    with pytest.raises(UserError, match=message):
        read(content, **options)


def test_the_decimal_setting_settles_an_ambiguous_comma(read):
    assert read(AMBIGUOUS_COMMAS, decimal="comma").arrays()[0].max() < 8
    assert read(AMBIGUOUS_COMMAS, decimal="point").arrays()[0].max() > 7000


def test_the_user_says_whether_spellings_are_merged(read):
    assert [read(MIXED_CASE, merge_spellings=m).schema.n_classes for m in (True, False)] == [2, 3]


def test_a_column_that_looks_like_a_row_number_can_be_kept(read):
    assert read(FRAME.assign(km=range(300)), keep=["km"]).schema.n_features == 6


def test_the_list_of_gaps_settles_whether_na_is_a_class(read):
    doubtful = with_cell("state", 4, "NA")
    assert [read(doubtful, gaps=gaps).n_samples for gaps in (["NA"], [])] == [299, 300]


def test_numbers_can_be_read_as_categories(read):
    assert read(FRAME.assign(site=[1, 5, 9] * 100), categorical=["site"]).schema.n_features == 5


@pytest.fixture
def months(tmp_path):
    """A folder of three files, which differ in their packing and in the order of their cells."""
    frame = dated("%Y-%m-%d %H:%M")[0]
    folder = tmp_path / "months"
    folder.mkdir()
    frame[:100].to_csv(folder / "jan.csv", index=False)
    frame[100:200][::-1].to_csv(folder / "feb.csv.gz", index=False)
    frame[200:].iloc[:, ::-1].to_csv(folder / "mar.csv", index=False)
    return folder


@pytest.fixture
def mixed_folder(months):
    """That folder, with a file of other columns beside the three."""
    FRAME[["temp"]].to_csv(months / "other.csv")
    return months


@pytest.mark.parametrize("pattern", ["", "*.csv*"])
def test_a_folder_or_a_glob_is_one_stream_in_time_order(months, read, pattern):
    found = FileStream(str(months / pattern), "state").arrays()
    assert all(map(np.array_equal, found, read(CLEAN).arrays()))


def test_files_with_different_columns_are_refused(mixed_folder):
    with pytest.raises(UserError, match=r"different columns: feb.*other.csv \(.*dataset.member="):
        FileStream(str(mixed_folder), "state")


def test_a_member_picks_one_file_of_a_folder(mixed_folder):
    assert FileStream(str(mixed_folder), "state", member="jan.csv").n_samples == 100


def test_a_bad_cell_in_a_folder_is_named_with_its_file_and_line(mixed_folder):
    frame = with_cell("temp", 205, "warm", dated("%Y-%m-%d %H:%M")[0])
    frame[200:].to_csv(mixed_folder / "mar.csv", index=False)
    with pytest.raises(UserError, match=r"In mar.csv, line 7, column 'temp'"):
        FileStream(str(mixed_folder), "state", member="???.csv*")


def test_libsvm_is_read_as_scikit_learn_reads_it(tmp_path):
    rng = np.random.default_rng(0)
    path = str(tmp_path / "e.libsvm")
    rows = rng.normal(size=(50, 4)) * (rng.random((50, 4)) < 0.5)
    dump_svmlight_file(rows, rng.choice([-1, 1], 50), path, zero_based=False)
    stream = FileStream(path)
    X, y = load_svmlight_file(path)
    order = [int(column.name[1:]) for column in stream.encoder().numbers]
    assert np.array_equal(stream.arrays()[0], X.toarray()[:, order])
    assert np.array_equal(stream.arrays()[1], y > 0)


@pytest.mark.parametrize(
    ("day", "order"), [("2024-10-27", range(8)), ("2024-07-02", [0, 4, 1, 5, 2, 6, 3, 7])]
)
def test_only_an_hour_that_the_clocks_repeated_keeps_the_files_order(read, day, order):
    times = [f"{day} 02:{minute:02}" for minute in (0, 15, 30, 45)] * 2
    stream = read(
        FRAME[:8].assign(when=times, temp=range(8), state=["a", "b"] * 4),
        time="when",
        drop=["load", "site"],
    )
    assert list(stream.arrays()[0][:, 0]) == list(order)
    assert ("sorted" in "".join(stream.notes())) == (day == "2024-07-02")


AMBIGUOUS_DATES = FRAME[:4].assign(
    when=["02/03/2024", "03/01/2024", "01/04/2024", "05/02/2024"], state=list("aabb")
)


def test_dates_that_sort_differently_by_day_and_by_month_are_refused(read):
    with pytest.raises(UserError, match=r"dataset\.date_order"):
        read(AMBIGUOUS_DATES, time="when")


def test_the_date_order_settles_how_ambiguous_dates_sort(read):
    assert list(read(AMBIGUOUS_DATES, time="when", date_order="dmy").arrays()[1]) == [0, 1, 0, 1]


@pytest.fixture(params=["csv", "parquet"])
def notes_on_gaps(read, request):
    """The notes on a file that holds the first of two declared gaps."""
    frame = FRAME.assign(temp=FRAME["temp"].mask(FRAME.index < 5, -999.0))
    content = parquet(frame) if request.param == "parquet" else frame
    return "\n".join(read(content, f"e.{request.param}", gaps=[-999, "lost"]).notes())


def test_gaps_match_by_value(notes_on_gaps):
    assert "temp (5)" in notes_on_gaps
    assert "'-999' match" not in notes_on_gaps


def test_a_gap_matches_in_a_column_with_its_own_decimal_mark(tmp_path):
    frame = FRAME.assign(mass=[f"{40 + n % 90 / 10} kg" for n in range(len(FRAME))])
    frame.loc[::20, "temp"] = -999
    frame.to_csv(tmp_path / "f.csv", sep=";", decimal=",", index=False)
    notes = "\n".join(FileStream(str(tmp_path / "f.csv"), "state", gaps=[-999]).notes())
    assert "temp (15)" in notes
    assert "matches no cell" not in notes


def test_a_gap_that_matches_nothing_is_named(notes_on_gaps):
    assert "'lost' matches no cell" in notes_on_gaps


def test_bands_cut_a_numeric_target(read):
    stream = read(FRAME, target="temp", bands=[18, 22.5])
    assert stream.encoder().target.classes == ["up to 18", "18 to 22.5", "over 22.5"]
    assert list(stream.arrays()[1]) == list(pd.cut(FRAME["temp"], [0, 18, 22.5, 99], labels=False))


def test_a_label_may_be_a_number_or_the_name_of_its_band(read):
    stream = read(FRAME, target="temp", bands=[18, 22.5])
    assert list(stream.encoder().encode_labels([18, "over 22.5"])[0]) == [0, 2]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1.1", "1.10", "1.2"], ["1.1", "1.10", "1.2"]),
        (["01", "1", "2"], ["01", "1", "2"]),
        (["01", "02", "10"], [1, 2, 10]),
        (["0", "1", "0.0", "1.0"], [0, 1]),
        (["true", "FALSE", "True"], [False, True]),
        (["0.5", "1.5"], [0.5, 1.5]),
    ],
)
def test_labels_keep_their_type_and_stay_apart(read, labels, classes):
    found = read(FRAME.assign(state=np.resize(labels, 300))).encoder().target.classes
    assert (found, type(found[0])) == (classes, type(classes[0]))


def test_merged_spellings_are_named(read):
    assert "spellings merged in state: 'OK.' as 'ok'" in "".join(
        read(with_cell("state", 5, "OK.")).notes()
    )


DELAYS = np.random.default_rng(77).normal(0, 30, 300)
DELAYED = FRAME.assign(delay=DELAYS, state=np.where(DELAYS > 15, "late", "ok"))


def test_a_number_that_leaks_the_label_is_found(read):
    nearly_one = pytest.approx(1, abs=0.03)
    assert read(DELAYED).leaks() == [Leak("delay", nearly_one, nearly_one)]


def test_a_category_that_leaks_the_label_is_found(read):
    frame = DELAYED.assign(why=np.where(DELAYS > 15, "snow", ""))
    assert read(frame, drop=["delay"]).leaks()[0].column == "why"


def test_the_clean_file_has_no_leak(read):
    assert read(CLEAN).leaks() == []


def test_a_label_cannot_be_known_before_its_row(read):
    frame = FRAME.assign(due=TIMES, known=TIMES + pd.Timedelta("2h"))
    with pytest.raises(UserError, match=r"In line 9, the label is known at 2024-03-01.*before"):
        read(with_cell("known", 7, TIMES[0], frame), label_time="known")


def test_the_times_of_labels_need_a_clock(read):
    frame = FRAME.assign(known=TIMES + pd.Timedelta("2h"))
    with pytest.raises(UserError, match="needs the rows' own times"):
        read(frame, label_time="known")
