"""Format 1 never tested for mastery."""

from typing import Any


def migrate_status(status: dict[str, Any]) -> None:
    status.update(mastered=0, hardest_mastered=0)
    for pair in status["pairs"]:
        pair["mastered"] = False
