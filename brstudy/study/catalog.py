"""The config files in reach: the bundled ones, then those under the working directory."""

from pathlib import Path

from brstudy.paths import bundled

GROUPS = ("dataset", "model", "trainer", "executor")


def config_files(group: str, directory: Path) -> dict[str, Path]:
    """A user's file replaces a bundled one of the same name."""
    if group == "study":
        folders = [bundled("studies"), directory / "studies"]
    else:
        folders = [bundled("conf") / group, directory / "conf" / group]
    found = {path.stem: path for folder in folders for path in sorted(folder.glob("*.y*ml"))}
    return dict(sorted(found.items()))


def description(path: Path) -> str:
    """A file's opening comment."""
    first = path.read_text(encoding="utf-8-sig", errors="replace").partition("\n")[0]
    return first[1:].strip() if first.startswith("#") and "@package" not in first else ""
