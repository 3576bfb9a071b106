"""Move a policy to another body by the names of its channels."""

from dataclasses import replace

from agents.policy import Policy
from environments.core.errors import UserError
from environments.genome import Layout


def remap(policy: Policy, layout: Layout) -> Policy:
    """Shared channels keep their weights, new ones get zero weights, and removed observations read as their mean.

    The result gives normalised actions, as learners expect, unless a subclass's methods may use `action_space`.
    """
    source_layout = policy.layout
    if policy.fits_layout(layout):
        return replace(policy, action_space=None) if policy.action_space and type(policy) is Policy else policy
    if source_layout.discrete != layout.discrete or not set(source_layout.observations) & set(layout.observations):
        raise UserError(
            "This agent was made for another kind of environment: the two share no observations or actions."
        )
    inputs = _find_source_indices(source_layout.observations, layout.observations)
    actions = _find_source_indices(source_layout.actions, layout.actions)
    return policy.select_channels(layout, inputs, actions)


def _find_source_indices(source_names: tuple[str, ...], names: tuple[str, ...]) -> list[int]:
    return [source_names.index(name) if name in source_names else -1 for name in names]
