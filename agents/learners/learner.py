"""The interface of a learner, which is all that the outer loop uses."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from pydantic import model_validator

from agents.learners.shaping import Shaping
from agents.networks.mlp import Mlp
from agents.networks.network import Network
from agents.plots import Plot
from agents.policy import Policy
from agents.rollouts.jobs import Job, metered
from environments.core.keys import Key
from environments.core.settings import Component, normalise_key
from environments.genome import Genome, Layout

_BUILT_IN = (
    "es.learner",
    "ppo.learner",
    "off_policy.td3",
    "off_policy.sac",
    "epg.learner",
    "es.novelty",
    "es.zoac",
    "hybrids.learner",
    "teams.learner",
    "recipes",
)


class Learner(Component):
    """Subclass this, set `name`, add fields for the settings, and write `init` and `step`.

    A learner is only settings. What it has learned is its state: a `@stored` value, never changed in place.
    """

    default_member: ClassVar[str] = "es"
    member_modules: ClassVar[tuple[str, ...]] = tuple(f"agents.learners.{module}" for module in _BUILT_IN)

    network: Network = Mlp()
    shaping: Shaping = Shaping()

    @model_validator(mode="before")
    @classmethod
    def _apply_default_head(cls, data: Any) -> Any:
        """A network of another kind starts from that kind's defaults, but with this learner's action distribution."""
        if not isinstance(data, dict):
            return data
        head = cls.model_fields["network"].default.head
        for key, value in data.items():
            if normalise_key(key) == "network" and isinstance(value, str | dict):
                settings = {"name": value} if isinstance(value, str) else value
                if "head" not in map(normalise_key, settings):
                    return {**data, key: {**settings, "head": head}}
        return data

    def create_policy(self, layout: Layout, key: Key) -> Policy:
        return Policy.create(self.network, layout, key)

    def init(self, policy: Policy, key: Key) -> Any:
        """Return a new state whose policy has the same actions as `policy`."""
        raise NotImplementedError(f"{type(self).__name__} needs an init(policy, key) method")

    def step(self, state: Any, genomes: Sequence[Genome], key: Key) -> Job[Any]:
        """Return the state after one update on `genomes`, maximising their objective."""
        raise NotImplementedError(f"{type(self).__name__} needs a step(state, genomes, key) method")

    def policy(self, state: Any) -> Policy:
        return state.policy

    def adopt(self, state: Any, policy: Policy, key: Key) -> Any:
        """As `init`, but keeping whatever of `state` is still useful on the same environment."""
        return self.init(policy, key)

    def check(self, genome: Genome) -> None:
        """Raise a ValueError, with a valid alternative, if this learner cannot train on `genome`."""
        if genome.objective.name == "loss":
            raise ValueError(f"'{self.name}' cannot train with an evolved loss. Use learner.name: epg.")

    def check_network(self, network: Network) -> None:
        """Raise a `UserError` if this cannot train a policy with `network`: its own, or an adopted one."""

    def check_training(self, genome: Genome, updates: int, env_steps: int) -> None:
        """Raise a ValueError if the `train` stage cannot call `train` with these arguments."""

    def check_device(self) -> None:
        """Raise a `UserError` if this machine lacks hardware that the settings name."""

    def is_self_contained(self, genome: Genome, updates: int, env_steps: int) -> bool:
        """Return whether such a `train` job should run whole on one rank, and end with `release_episodes`."""
        return False

    def release_episodes(self, state: Any) -> Any:
        """Return `state` without the episodes that it has in progress."""
        return state

    def get_diagnostics(self, state: Any) -> dict[str, float]:
        """Return measurements of the last update, such as its losses, for the run's sinks."""
        return {}

    def report(self, state: Any) -> dict[str, float]:
        """Return the metrics that the status and the gallery show for the pair."""
        return {}

    def get_plots(self, state: Any) -> list[Plot]:
        """Return what `poet figures` draws for the foremost pair."""
        return []

    def train(self, state: Any, genomes: Sequence[Genome], key: Key, updates: int, env_steps: int = 0) -> Job[Any]:
        """Step at least `updates` times, and until `env_steps` have been played."""
        return repeat_updates(
            lambda current, step_key: self.step(current, genomes, step_key), state, key, updates, env_steps
        )


def repeat_updates[State](
    update: Callable[[State, Key], Job[State]], state: State, key: Key, updates: int, env_steps: int
) -> Job[State]:
    """Apply `update` at least `updates` times, and until `env_steps` have been played."""
    update_count = step_count = 0
    while update_count < updates or step_count < env_steps:
        result = yield from metered(update(state, key.child(update_count)))
        state, update_count = result.value, update_count + 1
        step_count += max(result.env_steps, 1)
    return state
