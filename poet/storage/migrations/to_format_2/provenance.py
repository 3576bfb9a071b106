"""Format 1 did not record what wrote it. Only one release did."""

from poet.storage.migrations import Document


def migrate_status(status: Document) -> None:
    status.update(version="0.1.0", platforms=[{"version": "0.1.0"}])
