"""Soft actor-critic (Haarnoja et al., 2018), with its temperature tuned towards a target entropy."""

from dataclasses import replace

from agents.learners.off_policy.learner import OffPolicy, OffPolicyState
from agents.learners.off_policy.mechanisms import PeerLoss
from agents.networks.mlp import Mlp
from agents.networks.network import Network
from agents.policy import Policy
from agents.rollouts.jobs import Job, call
from environments.core.keys import Key
from environments.core.settings import NonNegative, Positive


class Sac(OffPolicy):
    name: str = "sac"
    network: Network = Mlp(hidden=(64, 64), activation="relu", head="gaussian")
    temperature: Positive = 0.03
    """Initial entropy coefficient."""
    temperature_learning_rate: NonNegative = 1e-3
    """0 keeps the temperature constant."""
    target_entropy: float = -1.0
    """Per action dimension."""

    def init(self, policy: Policy, key: Key) -> OffPolicyState:
        return replace(super().init(policy, key), temperature=self.temperature)

    def update(
        self, state: OffPolicyState, count: int, key: Key, train_actor: bool = True, peers: PeerLoss | None = None
    ) -> Job[OffPolicyState]:
        from agents.learners.off_policy.update import update_sac

        return call(update_sac, self, state, count, key, train_actor, peers)
