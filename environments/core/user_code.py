"""Import users' code by name. A name that comes from a stored file requires --trust."""

import contextlib
import contextvars
import importlib
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from environments.core.errors import UserError

_is_trust_granted = contextvars.ContextVar("is_trust_granted", default=False)
_is_reading_stored_file = contextvars.ContextVar("is_reading_stored_file", default=False)
_import_lock = threading.RLock()


@contextlib.contextmanager
def _enable_flag(flag: contextvars.ContextVar[bool], is_enabled: bool) -> Iterator[None]:
    token = flag.set(is_enabled or flag.get())
    try:
        yield
    finally:
        flag.reset(token)


def trust_scope(trust: bool) -> contextlib.AbstractContextManager[None]:
    """Run a whole command in this context: with `trust`, every stored file that it reads is trusted."""
    return _enable_flag(_is_trust_granted, trust)


@contextlib.contextmanager
def stored_file_scope(trust: bool) -> Iterator[None]:
    """Read a stored file in this context: the code that it names requires `trust`, here or in an enclosing scope."""
    with trust_scope(trust), _enable_flag(_is_reading_stored_file, True):
        yield


def require_trust(name: str) -> None:
    if _is_reading_stored_file.get() and not _is_trust_granted.get():
        raise UserError(f"Opening this would run the code that it names, '{name}'. If you trust it, add --trust.")


def import_user_module(name: str) -> ModuleType:
    """Import a module by its dotted name, or by the path of its .py file."""
    require_trust(name)
    try:
        with _import_lock:
            return _import_file(Path(name)) if name.endswith(".py") else _import_by_name(name)
    except Exception as error:
        raise UserError(f"Could not import '{name}'. {type(error).__name__}: {error}") from error


def _import_by_name(name: str) -> ModuleType:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    path = path.resolve()
    name = f"poet_user_{path.stem}"
    if name not in sys.modules or sys.modules[name].__file__ != str(path):
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def import_user_function(reference: str) -> Callable[..., Any]:
    """Import `module:function` or `file.py:function`."""
    source, _, name = reference.rpartition(":")
    if not hasattr(module := import_user_module(source), name):
        raise UserError(f"'{source}' has no function '{name}'.")
    return getattr(module, name)
