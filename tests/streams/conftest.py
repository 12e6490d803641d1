import pandas as pd
import pytest

from brstudy.streams.files.stream import FileStream


@pytest.fixture
def read(tmp_path):
    def read(content, name="events.csv", **options):
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return FileStream(str(tmp_path / name), **{"target": "state"} | options)

    return read
