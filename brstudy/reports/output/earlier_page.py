"""Points a page that has moved to `earlier/N` at the model and the notebook beside it."""

import json
from html import escape
from pathlib import Path
from urllib.parse import quote

# In a page, it stands between the report's folder and a file's name in each path that can move.
FOLDER_MARK = "<!--folder-->"
# Older pages know a warning by the class `gap`.
_NOTICE = (
    '<p class="warning gap" role="note"><strong>These are earlier results.</strong> The study has '
    'been run again since: see <a href="../../{page}">its current page</a>. The paths and files on '
    "this page are those of {place}. MLflow lists the current runs too.</p>\n"
)


def move_page(page: Path, earlier: Path) -> None:
    """Write a page into its study's folder `earlier/N`, with a copy of its notebook."""
    place = earlier.relative_to(page.parent).as_posix()
    html = page.read_text("utf-8")
    for notebook in page.parent.glob("*.ipynb"):
        if f'href="{quote(notebook.name)}"' in html:
            _copy_notebook(notebook, earlier)
    html = html.replace(FOLDER_MARK, f"{place}/")
    # The pages of brstudy 0.10 and before have one such path, and no mark in it.
    unmarked = escape(f"samples, and is saved in reports/{page.parent.name}/")
    html = html.replace(unmarked, f"{unmarked}{place}/")
    notice = _NOTICE.format(page=page.name, place=place)
    html = html.replace("<h1", f"{notice}<h1", 1) if "<h1" in html else html + notice
    (earlier / page.name).write_text(html, encoding="utf-8")
    page.unlink()


def _copy_notebook(notebook: Path, earlier: Path) -> None:
    """Copy the notebook, so that it opens the earlier results. The user's own stays in place."""
    copy = earlier / notebook.name
    if copy.exists():
        return
    name = notebook.parent.name
    content = notebook.read_bytes()
    for literal in (repr(name), json.dumps(name, ensure_ascii=False)):
        old, new = f"Page({literal})", f"Page({literal}, earlier={earlier.name})"
        for is_ascii in (True, False):  # Jupyter saves other letters as they are
            content = content.replace(_in_json(old, is_ascii), _in_json(new, is_ascii))
    copy.write_bytes(content)


def _in_json(text: str, is_ascii: bool) -> bytes:
    return json.dumps(text, ensure_ascii=is_ascii)[1:-1].encode()
