"""The API reference, which is generated from the docstrings."""

import runpy

from helpers import ROOT
from test_docs import PUBLIC


def test_the_reference_is_what_the_docstrings_give():
    generated = runpy.run_path(str(ROOT / "docs/make_reference.py"))["reference"]()
    assert (ROOT / "docs/api.md").read_text("utf-8") == generated, "Run `make docs`."


def test_the_reference_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert [path for path in PUBLIC if f"\n{path}(" not in page] == []
