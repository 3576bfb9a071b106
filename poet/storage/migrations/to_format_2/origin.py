"""Format 1 had no forks."""

from poet.storage.migrations import Document


def migrate_status(status: Document) -> None:
    status["origin"] = None
