"""Optional parts of an off-policy update."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from agents.learners.experience import Replay, sample_rows
from agents.networks.action_search import ActionOptimiser
from agents.policy import Policy
from environments.core.keys import Key
from environments.core.settings import Fraction, Settings

_DISTANCE_SAMPLE_COUNT = 256


class ActionSearch(ActionOptimiser):
    """Maximise the Q-value over actions, for the critic's targets and for the actor to learn from."""

    from_actor: bool = False
    """Start around the actor's action, instead of around zero."""
    targets: bool = True
    """Whether the critic's targets use the searched action, instead of the actor's."""
    actor_loss: Literal["clone", "filtered", "weighted"] = "clone"
    """`clone` regresses on the searched action. The others add that to the policy gradient: where the searched action
    has the higher Q-value (EAS-RL), or in proportion to its advantage (GRAC)."""


class SelfRegularisation(Settings):
    """GRAC's substitute for a target network: repeat a critic step, and penalise change in the target's Q-value."""

    max_steps: int = Field(4, ge=1, le=100)
    """On one minibatch."""
    loss_ratio: Fraction = 0.75
    """The steps end once the loss is below this fraction of its first value."""


@dataclass(frozen=True)
class PeerLoss:
    """Terms of the actor's loss that depend on other policies."""

    leader: Policy | None = None
    attraction: float = 0.0
    """The weight of the mean squared distance from the actions of `leader`."""
    peers: tuple[Policy, ...] = ()
    repulsion: float = 0.0
    """The weight of the negative log-determinant of the kernel matrix of the actor and `peers`."""
    length_scale: float = 1.0


def measure_action_distance(first: Policy, second: Policy, replay: Replay, key: Key) -> float:
    """Return the mean squared difference between two policies' actions, on observations from `replay`."""
    observations = sample_rows(replay, _DISTANCE_SAMPLE_COUNT, len(first.mean), key.rng())
    return float(((first.act(observations) - second.act(observations)) ** 2).mean())


def adapt_attraction(attraction: float, distance: float, target_distance: float) -> float:
    """Double or halve `attraction` if `distance` is outside a factor of 1.5 of `target_distance`."""
    factor = 2 if distance > 1.5 * target_distance else 0.5 if distance < target_distance / 1.5 else 1
    return min(max(attraction * factor, 1 / 64), 1024)
