"""Find the source files that a kernel is compiled from: those of its callees and constants, transitively.

The search reads source, not objects, because an imported constant does not record which module defined it. It follows
names from one top-level statement to the next, so a module that is imported but not used by the kernel is left out.
"""

import ast
import functools
import importlib.util
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

_PROJECT_PACKAGES = ("environments", "agents", "transfer", "poet")
INSTALL_ROOT = Path(str(sys.modules[__name__.partition(".")[0]].__file__)).resolve().parents[1]
_IDENTIFIER = re.compile(r"[^\W\d]\w*")
_ALL_NAMES = "*"
_SIDE_EFFECTS = "<side effects>"

type _Symbol = tuple[Path, str]
"""A source file, and a global name in it."""


class _ModuleIndex(NamedTuple):
    dependencies: dict[str, set[_Symbol]]
    """For each global name, the symbols that its definition uses."""
    name_by_line: dict[int, str]
    """For each source line, a name that its top-level statement defines."""


def find_source_files(function: Callable[..., Any], leaf_file: Path | None = None) -> list[Path]:
    """Return the project files that the top-level statement containing `function` depends on, including its own.

    The search does not continue past `leaf_file`.
    """
    path = Path(function.__code__.co_filename).resolve()
    pending = [(path, _index_module(path).name_by_line[function.__code__.co_firstlineno])]
    visited: set[_Symbol] = set()
    while pending:
        if (symbol := pending.pop()) not in visited:
            visited.add(symbol)
            path, name = symbol
            dependencies = {} if path == leaf_file else _index_module(path).dependencies
            for key in dependencies if name == _ALL_NAMES else (name, _SIDE_EFFECTS):
                pending += dependencies.get(key, ())
    return sorted({path for path, _ in visited})


@functools.cache
def _index_module(path: Path) -> _ModuleIndex:
    source = importlib.util.decode_source(path.read_bytes())
    lines, index = source.split("\n"), _ModuleIndex(defaultdict(set), {})
    identifiers: defaultdict[str, set[str]] = defaultdict(set)
    for statement in ast.parse(source).body:
        if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
            for node in ast.walk(statement):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    for name, symbol in _resolve_import(node, path):
                        index.dependencies[name].add(symbol)
        is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        if is_docstring or isinstance(statement, ast.Import | ast.ImportFrom):
            continue
        first_line = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        line_numbers = range(first_line, (statement.end_lineno or first_line) + 1)
        names = _get_defined_names(statement)
        index.name_by_line.update(dict.fromkeys(line_numbers, names[0]))
        # Every word counts as a use. That is a superset of the real uses, and much quicker than an AST traversal.
        words = _IDENTIFIER.findall("\n".join(lines[number - 1] for number in line_numbers))
        for name in names:
            identifiers[name].update(words)
    global_names = {*identifiers, *index.dependencies}
    for name, words_used in identifiers.items():
        index.dependencies[name].update((path, word) for word in words_used & global_names)
    return index


def _get_defined_names(statement: ast.stmt) -> list[str]:
    """Return the globals that `statement` defines, with `_SIDE_EFFECTS` if it can affect code that uses none."""
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            is_registered = any(re.search("overload|lower|register", ast.unparse(d)) for d in statement.decorator_list)
            return [name, _SIDE_EFFECTS] if is_registered else [name]
        case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) | ast.TypeAlias(name=target):
            elements = target.elts if isinstance(target, ast.Tuple) else [target]
            return [element.id if isinstance(element, ast.Name) else _SIDE_EFFECTS for element in elements]
    return [_SIDE_EFFECTS]


def _resolve_import(node: ast.Import | ast.ImportFrom, importer: Path) -> Iterator[tuple[str, _Symbol]]:
    """Yield each global name that `node` binds to something in the project, with the symbol that it refers to."""
    for alias in node.names:
        name = alias.asname or alias.name.partition(".")[0]
        module = alias.name if isinstance(node, ast.Import) else node.module or ""
        level = getattr(node, "level", 0)
        if not level and module.partition(".")[0] not in _PROJECT_PACKAGES:
            continue
        stem = (importer.parents[level - 1] if level else INSTALL_ROOT).joinpath(*module.split("."))
        path = _find_module_file(stem)
        if isinstance(node, ast.ImportFrom) and path and path.name != "__init__.py":
            yield _SIDE_EFFECTS if name == _ALL_NAMES else name, (path, alias.name)
        elif isinstance(node, ast.ImportFrom) and (submodule_path := _find_module_file(stem / alias.name)):
            yield name, (submodule_path, _ALL_NAMES)
        elif path:
            yield _SIDE_EFFECTS if name == _ALL_NAMES else name, (path, _ALL_NAMES)


@functools.cache
def _find_module_file(stem: Path) -> Path | None:
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)
