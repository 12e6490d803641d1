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


def forms(text):
    typed = pd.read_csv(io.StringIO(text))
    typed.to_parquet(file := io.BytesIO())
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
    (path := tmp_path_factory.mktemp("forms") / "e.csv").write_text(
        text := frame.to_csv(index=False)
    )
    stream = FileStream(str(path), "y", categorical=["c"], gaps=[-999])
    (batch,), encoder = stream.batches(0), stream.encoder()
    for rows in forms(text):
        for found, expected in zip(encoder.encode(rows), batch.rows, strict=True):
            assert np.array_equal(found, expected, equal_nan=True)
        given_labels = pd.DataFrame(rows).rename(columns=str.lower)["y"]
        classes, grown = encoder.encode_labels(given_labels)
        assert list(classes) == list(batch.labels) and grown is encoder


def test_values_that_the_file_keeps_apart_stay_apart(tmp_path):
    codes = ["1.1", "1.10", "07", "7", "9007199254740993", "9007199254740992"]
    pd.DataFrame({"c": codes * 4, "y": ["a", "b"] * 12}).to_csv(tmp_path / "e.csv", index=False)
    encoder = FileStream(str(tmp_path / "e.csv"), "y", categorical=["c"]).encoder()
    assert len(set(encoder.encode({"c": codes}).codes[:, 0])) == 6
    with pytest.raises(UserError, match=r"'1.1' could be any of '1.1' and '1.10'"):
        encoder.encode({"c": 1.1})


def test_a_key_that_json_lines_leave_out_is_a_gap_in_service_too(tmp_path):
    records = [{"a": i % 3, "y": i % 2} | ({"b": i % 5} if i % 4 else {}) for i in range(40)]
    (tmp_path / "e.jsonl").write_text("\n".join(map(json.dumps, records)))
    stream = FileStream(str(tmp_path / "e.jsonl"), "y")
    assert np.array_equal(
        stream.encoder().encode(records[0]).features, stream.arrays()[0][:1], True
    )
    with pytest.raises(UserError, match="lack the column 'a'"):
        stream.encoder().encode({"b": 1})
