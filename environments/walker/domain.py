"""The walker as a domain."""

import importlib
from collections.abc import Mapping, Sequence
from typing import ClassVar

from environments.action_space import ActionSpace
from environments.core.errors import UserError
from environments.domain import Domain, Lanes
from environments.genome import Genome, get_spaces
from environments.renderer import Renderer
from environments.walker.genome import WalkerGenome
from environments.walker.task import FEATURES, TRUE_WEIGHTS

_REFERENCE_ENGINES = ("box2d", "gymnasium")
"""Two names for one engine."""


class WalkerDomain(Domain):
    name: ClassVar[str] = "walker"
    engines: ClassVar[tuple[str, ...]] = ("cpu", "cuda", *_REFERENCE_ENGINES)
    reward_features: ClassVar[Mapping[str, float]] = dict(zip(FEATURES, TRUE_WEIGHTS, strict=True))
    failure_feature: ClassVar[str] = "fall"
    ending_names: ClassVar[tuple[str, ...]] = tuple(name.replace("failed", "fell") for name in Domain.ending_names)
    return_scale: ClassVar[float] = 300.0
    max_return: ClassVar[float] = 400.0
    fused_engines: ClassVar[tuple[str, ...]] = ("cuda",)
    min_lanes: ClassVar[int] = 24
    max_lanes: ClassVar[int] = 192
    releases_gil: ClassVar[bool] = True

    def get_engines(self, genome: Genome) -> tuple[str, ...]:
        """The fast engines would bypass a subclass's own environment."""
        assert isinstance(genome, WalkerGenome)
        return _REFERENCE_ENGINES if genome.has_custom_env() else self.engines

    def check_engine(self, engine: str) -> None:
        if engine in _REFERENCE_ENGINES:
            importlib.import_module("environments.walker.reference")

    def create_lanes(self, engine: str, lane_count: int, stall_timeout_steps: int | None) -> Lanes:
        if engine in _REFERENCE_ENGINES:
            from environments.walker.reference_lanes import ReferenceLanes

            return ReferenceLanes(stall_timeout_steps)
        if engine == "cuda":
            raise UserError("The cuda engine plays whole episodes of a plain 'mlp' policy only. Use --engine cpu.")
        from environments.walker.cpu_lanes import CpuLanes

        return CpuLanes(lane_count, stall_timeout_steps)

    def get_action_space(self, genome: Genome) -> ActionSpace | None:
        assert isinstance(genome, WalkerGenome)
        return ActionSpace.from_gymnasium(get_spaces(genome)[1]) if genome.has_custom_env() else None

    def get_renderer(self, genome: Genome) -> Renderer | None:
        """A subclass's environment that wraps none of POET's has no poses, and so must render itself."""
        from environments.walker.rendering.renderer import WalkerRenderer

        assert isinstance(genome, WalkerGenome)
        if genome.has_custom_env():
            from environments.gymnasium.rendering import create_env_renderer
            from environments.walker.env_base import WalkerEnvBase
            from environments.walker.reference_lanes import ReferenceLanes

            with ReferenceLanes(None).make_env(genome) as env:
                if not isinstance(env.unwrapped, WalkerEnvBase):
                    return create_env_renderer(genome) if type(genome).make_env is not WalkerGenome.make_env else None
        return self.renderer or WalkerRenderer()

    def get_courses(self) -> Mapping[str, Genome]:
        from environments.walker.suite import COURSES  # Building a genome needs its domain to be defined.

        return COURSES

    def get_suites(self) -> Mapping[str, Sequence[str]]:
        from environments.walker.suite import SUITE

        return {"suite": SUITE}

    def adapt_course(self, course: Genome, trained_on: Genome) -> Genome:
        """An agent keeps its own body."""
        assert isinstance(trained_on, WalkerGenome)
        return course.replace(body=trained_on.body)
