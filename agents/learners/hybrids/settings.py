"""The settings of a hybrid, and the checks that they fit together."""

from collections.abc import Callable
from typing import Any, Self

from pydantic import Field, model_validator

from agents.learners.behaviour import Behaviour
from agents.learners.composition import check_nested_learner
from agents.learners.hybrids.diversity import DiversityMembers
from agents.learners.hybrids.genetic import Genetic
from agents.learners.hybrids.mechanisms import (
    Follow,
    GradientMembers,
    HybridComponents,
    Imitation,
    Mechanism,
    NoveltyBonus,
    Portfolio,
    Surrogate,
)
from agents.learners.hybrids.rl_group import ReplayRouting
from agents.learners.hybrids.search import Search
from agents.learners.learner import Learner
from agents.learners.off_policy.learner import OffPolicy
from agents.learners.reinforcement import RlLearner
from agents.networks.mlp import Mlp
from agents.networks.network import Network
from environments.core.errors import UserError
from environments.core.settings import Count, make_validation_error
from environments.genome import Genome


class HybridSettings(Learner):
    network: Network = Mlp(hidden=(64, 64))
    search: Search = Genetic()
    episodes: Count = 1
    """Evaluation episodes for each member."""
    behaviour: Behaviour = Behaviour()
    novelty: NoveltyBonus | None = None
    rl: RlLearner | None = None
    """It uses the hybrid's `network` and `shaping`."""
    rl_count: int = Field(1, ge=1, le=32)
    """The number of RL learners, unless a portfolio or the search's objectives set it."""
    rollouts: int = Field(1, ge=0, le=10_000)
    """Total episodes of the RL learners in a generation. PPO runs more if its `steps` requires them."""
    replay: ReplayRouting = "shared"
    """What enters a replay buffer: all transitions; the learners' and the better half of the members'; or its own."""
    inject_every: Count | None = None
    """Generations between copies of the RL actors over the last members of the population."""
    gradient_members: GradientMembers | None = None
    diversity_members: DiversityMembers | None = None
    portfolio: Portfolio | None = None
    follow: Follow | None = None
    surrogate: Surrogate | None = None
    imitation: Imitation | None = None

    @model_validator(mode="after")
    def _check_requirements(self) -> Self:
        checks: dict[str, Callable[[HybridComponents], None]] = {
            "search": self._check_search,
            **{name: value.check_requirements for name, value in self if isinstance(value, Mechanism)},
            "inject_every": self._check_injection,
            "replay": self._check_replay,
            "rollouts": self._check_rollouts,
            "rl_count": self._check_rl_count,
            "diversity_members": self._check_diversity_members,
            "behaviour": self._check_behaviour,
        }
        components = HybridComponents(self.search, self.rl, self.rollouts, self._uses_behaviours)
        for name, check_setting in checks.items():
            try:
                check_setting(components)
            except ValueError as error:
                raise make_validation_error(name, str(error)) from None
        if self.rl:
            check_nested_learner(self, self.rl, "rl")
        return self

    def _check_search(self, components: HybridComponents) -> None:
        if self.search.needs_critic:
            components.require_rl(OffPolicy, "a critic (rl set to td3 or sac)")
        if self.rl and self.search.get_rl_objectives():
            components.require_rl(OffPolicy, "off-policy learners for its objectives (rl set to td3 or sac)")

    def _check_rl_count(self, components: HybridComponents) -> None:
        if not self._is_default("rl_count"):
            components.require_rl()
            if self.portfolio or self.search.get_rl_objectives():
                raise ValueError("has no effect beside a portfolio or several objectives, which set the count.")

    def _check_diversity_members(self, components: HybridComponents) -> None:
        if self.diversity_members:
            components.require_critic()
            if self.diversity_members.share + (self.gradient_members.share if self.gradient_members else 0) > 1:
                raise ValueError("share plus gradient_members.share must be <= 1.")

    def _check_injection(self, components: HybridComponents) -> None:
        if self.inject_every:
            components.require_rl()
            if (learner_count := len(self.build_rl_learners())) >= self.search.size:
                raise ValueError(f"requires search.size ({self.search.size}) > the learner count ({learner_count}).")

    def _check_replay(self, components: HybridComponents) -> None:
        if self.replay != "shared" and not self._is_default("replay"):
            components.require_rl(OffPolicy, "a replay buffer (rl set to td3 or sac)")

    def _check_rollouts(self, components: HybridComponents) -> None:
        if self.rollouts and not self._is_default("rollouts"):
            components.require_rl()
        if self.rl and not self.rollouts and not self._shares_replay:
            raise ValueError(f"must be > 0, because rl '{self.rl.name}' learns only from its own rollouts here.")

    def _check_behaviour(self, components: HybridComponents) -> None:
        if not (self._uses_behaviours or self.diversity_members or self._is_default("behaviour")):
            raise ValueError("requires novelty, diversity_members, or a search with an archive of behaviours.")

    def _is_default(self, name: str) -> bool:
        return getattr(self, name) == type(self).model_fields[name].default

    @property
    def _uses_behaviours(self) -> bool:
        return bool(self.novelty) or self.search.needs_behaviours

    @property
    def _shares_replay(self) -> bool:
        return isinstance(self.rl, OffPolicy) and self.replay != "private"

    def check(self, genome: Genome) -> None:
        super().check(genome)
        self.search.check(genome)
        self.behaviour.get_channel_indices(self.network.get_layout(genome))
        if self.rl:
            self.rl.check(genome)
            if self.rl.lanes:
                raise ValueError("a hybrid compares whole episodes, so rl.lanes must be null")

    def check_network(self, network: Network) -> None:
        if self.rl:
            self.rl.check_network(network)
        if not network.is_differentiable and (self.rl or self.search.needs_experience):
            raise UserError(f"'{self.name}' needs gradients, which a '{network.name}' network lacks.")
        if network.get_state_size() and self.search.needs_experience:
            raise UserError(
                f"'{self.name}' varies members on single transitions, which a recurrent network cannot use."
            )

    def build_rl_learners(self) -> list[Any]:
        """Return one copy of `rl` for each learner, with the hybrid's shaping."""
        if not self.rl:
            return []
        count = len(self.search.get_rl_objectives()) or self.rl_count
        discounts = self.portfolio.discounts if self.portfolio else [self.rl.discount] * count
        return [self.rl.model_copy(update={"shaping": self.shaping, "discount": discount}) for discount in discounts]
