"""The available config files: the bundled ones, then those under the working directory."""

from pathlib import Path

from brstudy.support.paths import bundled

MEMBERS = ("dataset", "model")  # the groups of which a study may hold several options
GROUPS = (*MEMBERS, "features", "trainer", "executor")


def group_folders(group: str, directory: Path) -> list[Path]:
    """Return a group's bundled folder and the user's. It may be nested, as `model/detector` is."""
    top, _, rest = group.partition("/")
    if top == "study":
        return [bundled("studies") / rest, directory / "studies" / rest]
    return [bundled("conf") / group, directory / "conf" / group]


def config_files(group: str, directory: Path) -> dict[str, Path]:
    """Return a group's files by name. A user's file replaces a bundled one of the same name."""
    folders = group_folders(group, directory)
    found = {path.stem: path for folder in folders for path in sorted(folder.glob("*.y*ml"))}
    return dict(sorted(found.items()))


def is_bundled_study(name: str, directory: Path) -> bool:
    return config_files("study", directory).get(name) == bundled("studies") / f"{name}.yaml"


def description(path: Path) -> str:
    """Return the comment on a file's first line, or an empty text."""
    first = path.read_text(encoding="utf-8-sig", errors="replace").partition("\n")[0]
    return first[1:].strip() if first.startswith("#") and "@package" not in first else ""
