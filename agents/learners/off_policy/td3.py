"""Twin-delayed DDPG (Fujimoto et al., 2018). One critic, no delay and no target noise make it DDPG."""

from typing import Any

from agents.learners.off_policy.learner import OffPolicy, OffPolicyState
from agents.learners.off_policy.mechanisms import PeerLoss
from agents.networks.network import Network
from agents.networks.q_search import QSearch
from agents.rollouts.jobs import Job, call
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.settings import NonNegative


class Td3(OffPolicy):
    name: str = "td3"
    noise: NonNegative = 0.3
    """Standard deviation of the exploration noise on actions."""
    target_noise: NonNegative = 0.2
    saturation_penalty: NonNegative = 0.1
    """Coefficient of the squared excess of outputs over ±1. Where the head saturates, the actor's gradient vanishes."""

    def get_exploration_options(self) -> dict[str, Any]:
        return {"jitter": self.noise}

    def check_network(self, network: Network) -> None:
        if not isinstance(network, QSearch):
            super().check_network(network)
        elif not (self.action_search and self.action_search.targets) or network.head != "clipped":
            raise UserError(
                "a 'q-search' network needs head: clipped, and an action_search with targets: true. "
                "Use learner.name: qt-opt."
            )

    def update(
        self, state: OffPolicyState, count: int, key: Key, train_actor: bool = True, peers: PeerLoss | None = None
    ) -> Job[OffPolicyState]:
        from agents.learners.off_policy.update import update_td3

        return call(update_td3, self, state, count, key, train_actor, peers)
