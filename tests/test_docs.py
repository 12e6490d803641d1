"""Executes the manual's worked examples, in order, from an empty directory."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, write

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def follow(page):
    """A block that opens with `# some/path.ext` is saved there; the others are run."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = ""
    blocks = re.findall(r"^```(sh|python|yaml)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    for language, code in blocks:
        if named := re.match(r"# ([\w/]+\.(py|yaml))\n", code):
            write(named[1], code)
            continue
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(
            command, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, code + done.stderr
        output += done.stdout
    return output


def test_the_tutorial(here):
    output = follow("docs/tutorial.md")
    assert (
        "3,000 samples" in output and "Use " in output and "found drift near sample 1,5" in output
    )
    assert output.count("['fault' 'ok']") == 3
    assert (here / "reports/choose/report.html").exists()


def test_the_examples_of_adding_a_learner_a_stream_and_a_study(here):
    output = follow("docs/architecture.md")
    assert all(f"\n{name} " in output for name in ("centroids", "tree", "br_tanh"))
    assert "tuning beat the defaults" in output and "failed" not in output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
