"""Executes a report notebook and turns its outputs into one page that opens offline."""

import json
import os
import re
import sys
import tempfile
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from brstudy.errors import UserError, unknown
from brstudy.paths import PACKAGE, bundled

if TYPE_CHECKING:
    from brstudy.reports.results import Study


def notebook_name(study: "Study") -> str:
    return study.manifest["study"]["notebook"] or suited_notebook(study)


def suited_notebook(study: "Study") -> str:
    if study.is_search:
        return "search"
    if study.axes:
        return "sensitivity"
    is_contest = len(study.models) > 1 and not study.manifest["study"]["points"]
    return "comparison" if is_contest else "run"


def find_notebook(name: str, directory: Path) -> Path:
    folders = (bundled("notebooks"), directory / "notebooks")
    found = {path.stem: path for folder in folders for path in folder.glob("*.ipynb")}
    if name not in found:
        raise unknown("notebook", name, found)
    return found[name]


def render_notebook(name: str, study: "Study") -> Path:
    import nbformat

    from brstudy.reports.page import remember_outputs

    source = find_notebook(name, study.directory)
    _leave_copy(source, study)
    notebook = nbformat.read(source, as_version=4)
    _execute(notebook, source, study)
    template = (PACKAGE / "reports" / "report.html").read_text("utf-8")
    before, after = template.split("{body}")
    body = "\n".join(_cell_html(cell) for cell in notebook.cells)
    path = study.folder / "report.html"
    path.write_text(before.replace("{title}", escape(study.name)) + body + after, encoding="utf-8")
    remember_outputs(study.folder, [path])
    return path


def _execute(notebook: Any, source: Path, study: "Study") -> None:
    from jupyter_client import AsyncKernelManager
    from jupyter_client.kernelspec import KernelSpecManager
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError, DeadKernelError

    environment = os.environ | {
        "BRSTUDY_REPORT_STUDY": study.name,
        "BRSTUDY_REPORT_DIRECTORY": str(study.directory),
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
    }
    with tempfile.TemporaryDirectory() as private:
        # With no kernel folders to search, "python3" is this interpreter and not another install.
        specs = KernelSpecManager(kernel_dirs=[])
        sockets = {"transport": "ipc", "ip": f"{private}/kernel"} if os.name == "posix" else {}
        manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=specs, **sockets)
        client = NotebookClient(notebook, manager, shutdown_kernel="immediate")
        try:
            client.execute(
                cleanup_kc=True, env=environment | {"IPYTHONDIR": private}, cwd=study.folder
            )
        except CellExecutionError as error:
            raise UserError(
                f"The runs are stored, but {source.name} failed: {error.ename}: {error.evalue}"
            ) from None
        except DeadKernelError:
            raise UserError(f"The runs are stored, but {source.name} was stopped.") from None


def _leave_copy(source: Path, study: "Study") -> None:
    """For working on by hand, so an existing one is never replaced."""
    copy = study.folder / source.name
    if not copy.exists():
        call = json.dumps(f"Page({study.name!r})")[1:-1]
        text = re.sub(r'Page\(\\"\w+\\"\)', lambda _: call, source.read_text("utf-8"))
        copy.write_text(text, encoding="utf-8")


def _cell_html(cell: Any) -> str:
    """Prose and results, without code."""
    import mistune

    if cell.cell_type == "markdown":
        return "" if "by-hand" in cell.metadata.get("tags", []) else str(mistune.html(cell.source))
    parts = []
    for output in cell.get("outputs", []):
        data = output.get("data", {})
        if "text/html" in data:
            parts.append(data["text/html"])
        elif "image/png" in data:
            parts.append(f'<img src="data:image/png;base64,{data["image/png"]}">')
        elif output.get("name") == "stdout":
            parts.append(f"<pre>{escape(output['text'])}</pre>")
    return "\n".join(parts)
