"""What stages that change agents pass to `score`."""

from environments.core.stored import stored_as


@stored_as("ScoreRequests")
class ScoreRequests:
    pair_ids: tuple[int, ...] | None = None
    """The pairs whose agents changed since `score` last ran. If None, no stage reported, and all are scored."""
