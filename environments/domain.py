"""A domain is a family of environments: their reward features, engines, named courses, suites and rendering."""

import functools
import importlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from environments.action_space import ActionSpace
from environments.core.errors import UserError, format_suggestion
from environments.registry import DEFAULT_DOMAIN, DOMAIN_MODULES
from environments.renderer import Renderer

if TYPE_CHECKING:
    from environments.genome import Genome


class Lanes:
    """A batched engine: independent episodes, each in a numbered lane, without autoreset.

    `lanes` is always an int64 array of distinct lane indices, and results have one row for each. An episode must
    depend only on its genome, seed and actions. The caller applies `genome.horizon`.
    """

    def reset(self, lanes: np.ndarray, genomes: Sequence["Genome"], seeds: np.ndarray) -> np.ndarray:
        """Start an episode in each of `lanes`, and return the observations."""
        raise NotImplementedError(f"{type(self).__name__} needs a reset(lanes, genomes, seeds) method")

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the observations, the reward features and the `Ending`s. With one feature, those may be 1-D.

        `actions` are indices if the layout is discrete, and otherwise rows of values in [-1, 1].
        """
        raise NotImplementedError(f"{type(self).__name__} needs a step(lanes, actions) method")

    def get_poses(self, lanes: np.ndarray) -> np.ndarray | None:
        """Return what the domain's renderer needs to draw the current state of each of `lanes`, if anything."""
        return None

    def copy_state(self, source: int, lanes: np.ndarray) -> None:
        """For planning: put `lanes` in the state of lane `source`. All were reset with one genome and seed."""
        raise UserError("This environment's state cannot be copied, which planning needs. Use a walker on engine cpu.")

    def close(self) -> None:
        """Release any resources that are not memory."""


class Domain:
    """Subclass this, set `name`, and write `create_lanes`. A genome class joins with `domain_name = name`."""

    name: ClassVar[str]
    engines: ClassVar[tuple[str, ...]] = ("cpu",)
    """The names that `--engine` accepts. The first is the default."""
    reward_features: ClassVar[Mapping[str, float]] = {"reward": 1.0}
    """What each step is measured by, in order, with each feature's weight in the true reward."""
    failure_feature: ClassVar[str | None] = None
    """The feature that `learner.shaping.fall_penalty` scales."""
    ending_names: ClassVar[tuple[str, ...]] = (
        *("running", "finished", "failed", "out of time", "stalled", "unstable", "overflowed"),
    )
    """Indexed by `Ending`."""
    return_scale: ClassVar[float | None] = None
    """The order of magnitude of a good return. By default, that of the genome's `solved_return`."""
    max_return: ClassVar[float | None] = None
    """An upper bound on returns, against which a config's thresholds are checked."""
    fused_engines: ClassVar[tuple[str, ...]] = ()
    """The engines that have no `Lanes`, and so play only whole episodes of an `mlp` network."""
    min_lanes: ClassVar[int] = 32
    max_lanes: ClassVar[int] = 256
    """The bounds on the number of episodes that one `Lanes` plays together, where there are that many."""
    releases_gil: ClassVar[bool] = False
    """Whether its `Lanes` gain from threads. Each thread has its own."""
    scores_sampled_actions: ClassVar[bool] = False
    """Whether agents are scored and filmed with sampled actions, as where deterministic ones can loop forever."""
    renderer: ClassVar[Renderer | None] = None
    """Draws pictures and films. With None, they come from `genome.make_env("rgb_array")`, if there is one."""

    _members: ClassVar[dict[str, "Domain"]] = {}

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Domain._members[cls.name] = cls()

    def create_lanes(self, engine: str, lane_count: int, stall_timeout_steps: int | None) -> Lanes:
        """Return an engine. If the domain measures progress, episodes without any for so many steps end `STALLED`."""
        raise NotImplementedError(f"{type(self).__name__} needs a create_lanes method")

    def get_engines(self, genome: "Genome") -> tuple[str, ...]:
        """Return the engines that can play `genome`, with the default first."""
        return self.engines

    def check_engine(self, engine: str) -> None:
        """Raise a `UserError` if `engine` is not available on this machine."""

    def get_action_space(self, genome: "Genome") -> ActionSpace | None:
        """Return the space of the actions of `genome.make_env()`, or None if it takes normalised actions."""
        return None

    def get_renderer(self, genome: "Genome") -> Renderer | None:
        """Return what draws `genome`, or None if nothing can."""
        return self.renderer or get_domain(DEFAULT_DOMAIN).get_renderer(genome)

    def get_courses(self) -> Mapping[str, "Genome"]:
        """Return the named environments, which every command accepts as a COURSE."""
        return {}

    def get_suites(self) -> Mapping[str, Sequence[str]]:
        """Return the held-out suites, each as the names of its courses."""
        return {}

    def adapt_course(self, course: "Genome", trained_on: "Genome") -> "Genome":
        """Return a named `course` as an agent that was trained on another genome of this domain plays it."""
        return course

    @functools.cached_property
    def true_weights(self) -> np.ndarray:
        weights = np.array(list(self.reward_features.values()), np.float32)
        weights.flags.writeable = False
        return weights

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return get_domain, (self.name,)


def get_domain(name: str) -> Domain:
    if name not in Domain._members and name in DOMAIN_MODULES:
        importlib.import_module(DOMAIN_MODULES[name])
    if name not in Domain._members:
        raise UserError(f"There is no domain '{name}'. {format_suggestion(name, {*DOMAIN_MODULES, *Domain._members})}")
    return Domain._members[name]


def list_domains() -> list[Domain]:
    """Return the built-in domains, and then those that users have defined."""
    return [get_domain(name) for name in {**DOMAIN_MODULES, **Domain._members}]


def get_courses() -> dict[str, "Genome"]:
    return {name: genome for domain in list_domains() for name, genome in domain.get_courses().items()}


def get_suites() -> dict[str, Sequence[str]]:
    return {name: courses for domain in list_domains() for name, courses in domain.get_suites().items()}


def select_engine(genome: "Genome", engine: str | None = None) -> str:
    """Return `engine` in its standard spelling, or the default. Raise a `UserError` if it cannot play `genome`."""
    engines = genome.get_domain().get_engines(genome)
    if engine is not None and engine.strip().lower() not in engines:
        raise UserError(f"A '{genome.name}' genome has no engine '{engine}'. Choose from: {', '.join(engines)}.")
    return engines[0] if engine is None else engine.strip().lower()
