"""Hashes of settings and of source code, for run identities and the compilation cache."""

import ast
import hashlib
import json
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from brstudy.support.cache_files import read_cached, write_cached
from brstudy.support.paths import PACKAGE, cache_dir, is_bundled

# These modules only check and explain. No result depends on them, so they are not hashed.
_NOT_NUMERICAL = {
    PACKAGE / "__init__.py",
    PACKAGE / "errors.py",
    *(
        PACKAGE / "support" / f"{name}.py"
        for name in (
            *("cache_files", "files", "fingerprint", "libraries", "memory", "paths"),
            *("settings", "user_code", "words"),
        )
    ),
}
_OWN_ROOTS = [PACKAGE.parent]
_OWN_SOURCE = Path(__file__).read_bytes()
_ANY_MODULE = "(any)"  # stands for every module of a package, when an import's name is computed
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def source_files(module: str, roots: Sequence[Path] = ()) -> dict[Path, Path]:
    """Return the files of `module` and of all that it imports, however indirectly.

    Only files of brstudy and under `roots` count. Each maps to the folder that it is imported from.
    """
    found: dict[Path, Path] = {}
    pending = [module]
    seen = set()
    while pending:
        name = pending.pop()
        if name in seen:
            continue
        seen.add(name)
        package, _, last = name.rpartition(".")
        if package:
            pending.append(package)  # importing a module runs its package too
        for root in _OWN_ROOTS if is_bundled(name) else roots:
            if last == _ANY_MODULE:
                folder = root.joinpath(*package.split("."))
                pending += [module_name(path, root) for path in folder.rglob("*.py")]
            file = next(filter(os.path.isfile, _possible_files(name, root)), None)
            if file and file not in _NOT_NUMERICAL:
                found[file] = root
                pending += imports_of(file, root)
                break
    return found


@cache
def _possible_files(module: str, root: Path) -> tuple[Path, Path]:
    """It is cached because a process asks thousands of times, and paths are slow to build."""
    base = root.joinpath(*module.split("."))
    return base / "__init__.py", base.with_suffix(".py")


def module_name(path: Path, root: Path) -> str:
    parts = path.relative_to(root).with_suffix("").parts
    return ".".join(parts[:-1] if parts[-1] == "__init__" else parts)


def code_digest(module: str, roots: Sequence[Path] = ()) -> str:
    """Hash the code that `module` can reach, without its comments and docstrings."""
    return digest(sorted(_parse(path.read_bytes())[0] for path in source_files(module, roots)))


def imports_of(path: Path, root: Path) -> tuple[str, ...]:
    return _imports_in(path.read_bytes(), path, root)


@cache
def _imports_in(source: bytes, path: Path, root: Path) -> tuple[str, ...]:
    folders = path.relative_to(root).parts[:-1]
    modules = []
    for level, name in _parse(source)[1]:
        package = folders[: len(folders) - level + 1] if level else ()
        module = ".".join(part for part in (*package, *name.split(".")) if part)
        if module not in ("", _ANY_MODULE):
            modules.append(module)
    return tuple(modules)


@cache
def _parse(source: bytes) -> tuple[str, list[tuple[int, str]]]:
    """Return a file's digest, and its imports as (relative level, name).

    They are kept on disk, since parsing all the code would add a third to a worker's start.
    """
    path = cache_dir() / "sources" / hashlib.sha256(_OWN_SOURCE + source).hexdigest()[:32]
    content = read_cached(path)
    if content is None:
        content = json.dumps(_parse_anew(source)).encode()
        write_cached(path, content)
    outline, imports = json.loads(content)
    return outline, [(level, name) for level, name in imports]


def _parse_anew(source: bytes) -> tuple[str, list[tuple[int, str]]]:
    tree = ast.parse(source)
    imports: list[tuple[int, str]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            imports.append((node.level, module))
            imports += [(node.level, f"{module}.{alias.name}") for alias in node.names]
        elif called := _imported_by_call(node):
            imports.append(called)
        elif isinstance(node, _DOCUMENTED) and (ast.get_docstring(node, clean=False) is not None):
            node.body = node.body[1:] or [ast.Pass()]
    return digest(_outline(tree)), imports


def _imported_by_call(node: ast.AST) -> tuple[int, str] | None:
    """Return what a call of `import_module` or `__import__` imports, or None for other nodes.

    A computed name may be any module of the package that it opens with, or else of the caller's own
    package.
    """
    match node:
        case ast.Call(
            ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
            [name, *_],
        ):
            pass
        case _:
            return None
    match name:
        case ast.Constant(str(text)):
            return len(text) - len(text.lstrip(".")), text.lstrip(".")
        case ast.BinOp(ast.Constant(str(start))) | ast.JoinedStr([ast.Constant(str(start)), *_]):
            package = start.rpartition(".")[0].lstrip(".")
            if package and not start.startswith("."):
                return 0, f"{package}.{_ANY_MODULE}"
    return 1, _ANY_MODULE


def _outline(node: Any) -> Any:
    """Return a syntax tree in a form that is the same under every version of Python.

    Versions differ in how they print code, in fields that stay empty, and in empty f-string parts.
    """
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        parts = [_outline(part) for part in node.values]
        return ["JoinedStr", [part for part in parts if part != "''"]]
    if isinstance(node, ast.AST):
        fields = {name: _outline(value) for name, value in ast.iter_fields(node) if value}
        return [type(node).__name__, fields]
    return [_outline(item) for item in node] if isinstance(node, list) else node
