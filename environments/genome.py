"""A genome is an environment as data. This is all that the outer loop knows about one."""

import functools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from environments.core.errors import UserError
from environments.core.settings import Component
from environments.domain import Domain, get_domain
from environments.objectives import Objective, TaskReward
from environments.registry import DEFAULT_DOMAIN, DEFAULT_GENOME, GENOME_MODULES

if TYPE_CHECKING:
    import gymnasium

MAX_HORIZON = 100_000


class Layout(NamedTuple):
    """What a policy reads and writes. Channels are named, so that it can move to another body."""

    observations: tuple[str, ...]
    actions: tuple[str, ...]
    discrete: bool = False
    """If so, `actions` are the choices. Otherwise each runs from -1 to 1."""


class Difficulty(NamedTuple):
    level: int = 0
    """POET's classes: 1 is challenging, 2 very and 3 extremely challenging."""
    measure: float = 0.0
    """Orders environments of one level."""


class Genome(Component):
    """Subclass this, set `name`, add fields for the genes, and write `mutate` and `make_env`.

    A genome whose domain has an engine of its own writes `layout` in place of `make_env`.
    """

    default_member: ClassVar[str] = DEFAULT_GENOME
    member_modules: ClassVar[tuple[str, ...]] = GENOME_MODULES
    domain_name: ClassVar[str] = DEFAULT_DOMAIN
    """The `name` of the `Domain` that plays it."""

    objective: Objective = TaskReward()
    """What learners maximise. Admission, transfer and "solved" use the true return regardless."""
    horizon: int = Field(2000, ge=1, le=MAX_HORIZON)
    """The maximum number of steps in an episode."""
    solved_return: float = 230.0
    """The minimum return of a successful episode."""

    @model_validator(mode="after")
    def _check_objective(self) -> Self:
        self.objective.check_features(self.get_domain().reward_features)
        return self

    def get_domain(self) -> Domain:
        return get_domain(self.domain_name)

    def mutate(self, rng: np.random.Generator) -> Self:
        raise NotImplementedError(f"{type(self).__name__} needs a mutate(rng) method")

    def make_env(self, render_mode: str | None = None) -> "gymnasium.Env":
        raise NotImplementedError(f"{type(self).__name__} needs a make_env(render_mode) method")

    def unseeded(self) -> Self:
        """Return the same genes without a fixed seed, so that each episode has a new random instance of them."""
        return self

    def operators(self) -> dict[str, Callable[[np.random.Generator], Self]]:
        """Return the mutation operators by name, for a stage that learns which to use."""
        return {"mutate": self.mutate}

    def parameters(self) -> np.ndarray | None:
        """Return a vector whose distances measure novelty, or None. By default, the numeric genes."""
        return np.array([value for value in self.genes().values() if isinstance(value, int | float)], float)

    def genes(self) -> dict[str, object]:
        """Return the values that tables and galleries show for this genome."""
        return {key: value for key, value in self if key not in Genome.model_fields}

    def difficulty(self) -> Difficulty:
        return Difficulty()

    def successes(self, returns: np.ndarray, endings: np.ndarray) -> np.ndarray:
        return returns >= self.solved_return

    def identity(self) -> Hashable:
        """Return a key that is equal for genomes that count as duplicates at admission."""
        return self

    def layout(self) -> Layout:
        return _get_env_layout(self)

    def can_change_layout(self) -> bool:
        """Return whether a mutant may have other channels, as with an evolving body."""
        return False

    def get_observation_scale(self) -> float | None:
        """Return the typical magnitude of every observation channel if all are already scaled and near zero.

        With None, learners measure each channel's offset and unit before they train.
        """
        return None

    def describe(self) -> str:
        genes = self.genes().items()
        return ", ".join(f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}" for key, value in genes)

    def __hash__(self) -> int:
        return hash(repr(self))  # A user's genes may include lists and dictionaries.


def make_episode_error(genome: Genome, seed: int, cause: str) -> UserError:
    return UserError(f"The environment {genome.to_dict()} failed with seed {seed}. {cause}")


@functools.lru_cache(maxsize=256)
def get_spaces(genome: Genome) -> "tuple[gymnasium.Space, gymnasium.Space]":
    """Return the observation space and the action space. Raise `UserError` if a policy cannot use them."""
    from gymnasium import spaces

    try:
        with genome.make_env() as env:
            observation_space, action_space = env.observation_space, env.action_space
    except Exception as error:
        raise UserError(
            f"Could not make the environment ({genome.describe()}). {type(error).__name__}: {error}"
        ) from error
    if not observation_space.is_np_flattenable:
        raise UserError(
            f"The observation space {observation_space} has no fixed size. Wrap the environment to give it one."
        )
    if not isinstance(action_space, spaces.Box | spaces.Discrete):
        raise UserError(
            f"The action space {action_space} is not supported. Wrap the environment to use Box or Discrete."
        )
    if isinstance(action_space, spaces.Box) and not action_space.is_bounded():
        raise UserError(
            f"The action space {action_space} is unbounded. Give it finite limits, which actions are scaled to."
        )
    return observation_space, action_space


@functools.lru_cache(maxsize=256)
def _get_env_layout(genome: Genome) -> Layout:
    from gymnasium import spaces

    observation_space, action_space = get_spaces(genome)
    observations = tuple(f"observation {i}" for i in range(spaces.flatdim(observation_space)))
    actions = tuple(f"action {i}" for i in range(spaces.flatdim(action_space)))
    return Layout(observations, actions, isinstance(action_space, spaces.Discrete))
