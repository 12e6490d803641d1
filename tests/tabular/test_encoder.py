"""A value means the same to the study and to the saved model, in whatever form it comes."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brstudy.errors import UserError
from brstudy.streams.files.stream import FileStream

NUMBERS = ["0", "-3", "2.00", "1e3", "+7", "0.125", "-999", "-999.0", "", "NA", "?", "inf", "007"]
CATEGORIES = st.sampled_from(
    [
        ["02134", "10001", "00501", ""],
        ["1.00", "2.00", "3.50", "-999.0"],
        ["true", "false", ""],
        ["True", "False"],
        ["north", "Süd", "NA", "12"],
        ["None", "low", "high"],
        [f"{code:04}" for code in range(25)],
    ]
)
LABELS = st.sampled_from(
    [["01", "02"], ["true", "false"], ["-1", "1.0"], ["0.5", "2"], ["a", "None"]]
)
# Two by two, these are equal as floats.
CODES = ["1.1", "1.10", "07", "7", "9007199254740993", "9007199254740992"]
# Every fourth record, from the first, lacks the key "b".
SPARSE_RECORDS = [{"a": i % 3, "y": i % 2} | ({"b": i % 5} if i % 4 else {}) for i in range(40)]


def forms(text):
    """Yield a CSV file's rows in each form in which a user may send them to a model."""
    typed = pd.read_csv(io.StringIO(text))
    file = io.BytesIO()
    typed.to_parquet(file)
    yield pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
    yield typed
    yield pd.read_parquet(file)
    yield typed.to_dict("records")
    yield typed.iloc[:, ::-1].rename(columns=str.upper)
    if "NA" not in text and "None" not in text:  # JSON's null is a gap, whatever it once was
        yield json.loads(typed.to_json(orient="records"))


@settings(max_examples=60)
@given(
    categories=CATEGORIES,
    labels=LABELS,
    numbers=st.sets(st.sampled_from(NUMBERS)),
    seed=st.integers(0, 99),
)
def test_the_model_reads_every_form_as_the_study_read_the_file(
    tmp_path_factory, categories, labels, numbers, seed
):
    rng = np.random.default_rng(seed)
    cells = {
        "x": ["1.5", "2.5", *sorted(numbers)],
        "c": categories,
        "flag": ["true", "false"],
        "y": labels,
    }
    frame = pd.DataFrame(
        {name: rng.permutation(np.resize(values, 40)) for name, values in cells.items()}
    )
    frame["at"] = pd.date_range("2024-03-01", periods=40, freq="7h").strftime("%d/%m/%Y %H:%M")
    text = frame.to_csv(index=False)
    path = tmp_path_factory.mktemp("forms") / "e.csv"
    path.write_text(text)
    stream = FileStream(str(path), "y", categorical=["c"], gaps=[-999])
    (batch,) = stream.batches(0)
    encoder = stream.encoder()
    for rows in forms(text):
        for found, expected in zip(encoder.encode(rows), batch.rows, strict=True):
            assert np.array_equal(found, expected, equal_nan=True)
        given_labels = pd.DataFrame(rows).rename(columns=str.lower)["y"]
        classes, grown = encoder.encode_labels(given_labels)
        assert list(classes) == list(batch.labels)
        assert grown is encoder


@pytest.fixture(scope="module")
def codes_encoder(tmp_path_factory):
    path = tmp_path_factory.mktemp("codes") / "e.csv"
    pd.DataFrame({"c": CODES * 4, "y": ["a", "b"] * 12}).to_csv(path, index=False)
    return FileStream(str(path), "y", categorical=["c"]).encoder()


def test_values_that_the_file_keeps_apart_stay_apart(codes_encoder):
    assert len(set(codes_encoder.encode({"c": CODES}).codes[:, 0])) == 6


def test_a_number_that_could_be_either_of_two_categories_is_refused(codes_encoder):
    with pytest.raises(UserError, match=r"'1.1' could be any of '1.1' and '1.10'"):
        codes_encoder.encode({"c": 1.1})


@pytest.fixture(scope="module")
def sparse_stream(tmp_path_factory):
    path = tmp_path_factory.mktemp("sparse") / "e.jsonl"
    path.write_text("\n".join(map(json.dumps, SPARSE_RECORDS)))
    return FileStream(str(path), "y")


def test_a_key_that_json_lines_leave_out_is_a_gap_in_service_too(sparse_stream):
    served = sparse_stream.encoder().encode(SPARSE_RECORDS[0]).features
    features, _ = sparse_stream.arrays()
    assert np.array_equal(served, features[:1], equal_nan=True)


def test_a_key_that_every_json_line_has_is_required_in_service(sparse_stream):
    with pytest.raises(UserError, match="lack the column 'a'"):
        sparse_stream.encoder().encode({"b": 1})
