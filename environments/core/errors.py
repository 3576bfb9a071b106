"""Errors whose message is meant for the user, without a traceback."""

import difflib
import errno
import os
from collections.abc import Iterable
from pathlib import Path


class UserError(Exception):
    """Invalid user input. The message names the cause and the fix."""


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the closest match to `word` among `choices`, or else lists them all."""
    choices = sorted(choices)
    close_matches = difflib.get_close_matches(word, choices, n=1)
    return (
        f"Did you mean '{close_matches[0]}'?" if close_matches else f"Choose from: {', '.join(choices) or 'nothing'}."
    )


def check_path_access(path: Path) -> None:
    """Raise `UserError` if `path` cannot be looked up for a reason other than that no such file exists."""
    try:
        os.stat(path)
    except ValueError:
        raise UserError(f"Cannot read {str(path)!r}: a path cannot contain a NUL byte or invalid Unicode.") from None
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
            raise UserError(f"Cannot read {path}: {error.strerror}.") from None
