"""Executes a report notebook and turns its outputs into one page that opens offline."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from brstudy.errors import UserError, unknown
from brstudy.reports.output.folder import PAGE, remember_outputs
from brstudy.support.paths import bundled, import_path

if TYPE_CHECKING:
    from brstudy.reports.results import StudyResults

# The libraries' objects last as long as the kernel, so searching them for garbage is wasted time.
_PRELOAD = (
    "import gc; gc.disable(); import brstudy.reports.figures.curves; gc.freeze(); gc.enable()"
)


class ReportKernel(NamedTuple):
    manager: Any
    shared_folder: Path  # it lasts as long as the kernel


def notebook_name(study: "StudyResults") -> str:
    return study.manifest.study.notebook or suited_notebook(study)


def suited_notebook(study: "StudyResults") -> str:
    if study.is_search:
        return "tuned_comparison" if len(study.models) > 1 else "search"
    if study.is_design:
        return "design"
    if study.axes:
        return "sensitivity"
    is_comparison = len(study.models) > 1 and not study.manifest.study.points
    return "comparison" if is_comparison else "run"


def find_notebook(name: str, directory: Path) -> Path:
    folders = (bundled("notebooks"), directory / "notebooks")
    found = {path.stem: path for folder in folders for path in folder.glob("*.ipynb")}
    if name not in found:
        raise unknown("notebook", name, found)
    return found[name]


def needs_profiles(notebook: Path) -> bool:
    """Tell whether the notebook's metadata asks a study to store how its columns move in time."""
    try:
        metadata = json.loads(notebook.read_bytes())["metadata"]
    except (ValueError, LookupError, TypeError):
        raise UserError(f"{notebook} is no notebook.") from None
    return bool(metadata.get("brstudy", {}).get("needs_profiles"))


def render_notebook(study: "StudyResults", kernel: ReportKernel) -> Path:
    import nbformat

    from brstudy.reports.web.document import page_html

    source = find_notebook(notebook_name(study), study.directory)
    _leave_copy(source, study)
    notebook = nbformat.read(source, as_version=4)
    _execute(notebook, source, kernel.manager)
    outputs = "\n".join(_cell_html(cell) for cell in notebook.cells)
    path = study.folder / PAGE
    path.write_text(page_html(study, outputs, source.name), encoding="utf-8")
    remember_outputs(study.folder, [path])
    return path


@contextmanager
def report_kernel(name: str, directory: Path) -> Iterator[ReportKernel]:
    """Start a kernel, which loads the plotting libraries while the caller is still busy."""
    from jupyter_client import KernelManager
    from jupyter_client.kernelspec import KernelSpecManager

    with tempfile.TemporaryDirectory() as private:
        environment = os.environ | {
            "BRSTUDY_REPORT_STUDY": name,
            "BRSTUDY_REPORT_DIRECTORY": str(directory),
            "BRSTUDY_REPORT_SHARED": private,
            "PYTHONPATH": import_path(),
            "IPYTHONDIR": private,
        }
        sockets = {"transport": "ipc", "ip": f"{private}/kernel"} if os.name == "posix" else {}
        kernel = KernelManager(
            kernel_name="python3",
            # With no folders to search, "python3" is this interpreter and not another install.
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            client_class="jupyter_client.asynchronous.AsyncKernelClient",
            **sockets,
        )
        preload = f"--IPKernelApp.exec_lines={_PRELOAD}"
        kernel.start_kernel(env=environment, cwd=str(directory), extra_arguments=[preload])
        try:
            yield ReportKernel(kernel, Path(private))
        finally:
            kernel.shutdown_kernel(now=True)


def _execute(notebook: Any, source: Path, kernel: Any) -> None:
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError

    client = NotebookClient(notebook, kernel)
    try:
        client.execute()
    except CellExecutionError as error:
        reason = f"{error.ename}: {error.evalue}"
        raise UserError(f"The runs are stored, but {source.name} failed: {reason}") from None
    except RuntimeError:
        raise UserError(f"The runs are stored, but {source.name} was stopped.") from None
    finally:
        if client.kc:
            client.kc.stop_channels()


def _leave_copy(source: Path, study: "StudyResults") -> None:
    """Copy the notebook for the user to work on. An existing copy is never replaced."""
    copy = study.folder / source.name
    if not copy.exists():
        call = json.dumps(f"Page({study.name!r})")[1:-1]
        text = re.sub(r'Page\(\\"\w+\\"\)', lambda _: call, source.read_text("utf-8"))
        copy.write_text(text, encoding="utf-8")


def _cell_html(cell: Any) -> str:
    """Return a cell's prose or results as HTML, without its code."""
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
