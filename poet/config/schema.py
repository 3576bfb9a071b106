"""The schema of a config: what a run computes, what it logs, and when it stops."""

import functools
from collections.abc import Callable
from itertools import permutations
from typing import Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from agents.learners.es.learner import Es
from agents.learners.learner import Learner
from environments.core.errors import UserError
from environments.core.settings import (
    NonNegative,
    Positive,
    Seed,
    Settings,
    Steps,
    is_disabled,
    make_validation_error,
    normalise_name,
)
from environments.domain import select_engine
from environments.genome import Genome
from poet.config.held_out import HeldOut, Suite, expand_held_out_shorthand
from poet.sinks.sink import Sink
from poet.stages.capabilities import Capability
from poet.stages.stage import Stage

_SOLVED_RETURN_MARGIN = 0.25
"""The fraction of `abs(solved_return)` by which scores are assumed able to exceed `solved_return`."""


class Config(Settings):
    title: str = Field("run", max_length=200)
    """Names the run in the gallery and in comparisons."""
    seed: Seed = 0
    engine: str | None = None
    """One of the domain's engines: cpu, cuda or box2d for the walker. By default, its first."""
    iterations: Steps | None = None
    minutes: Positive | None = None
    env_steps: Steps | None = None
    """The run ends with the iteration that reaches `iterations`, `minutes` or `env_steps`."""
    checkpoint_seconds: NonNegative = 30.0
    """The most time between checkpoints, unless one iteration takes longer."""
    sinks: tuple[Sink, ...] = ()
    """Experiment trackers to log to, such as `tensorboard`."""
    imports: tuple[str, ...] = ()
    """Modules or .py files that define genomes, learners, stages or sinks."""
    genome: Genome = Field(default_factory=lambda: Genome.model_validate({}))
    """The first environment."""
    learner: Learner = Es()
    other_learners: tuple[Learner, ...] = ()
    """For a mixed population. A new pair gets whichever learner is least in use."""
    stages: dict[str, Stage]
    """Run in this order in each iteration. A stage's key is its name, unless it gives another."""
    held_out: HeldOut | None = None
    """Score a suite during training. A suite's name or file alone is short for `{suite: ...}`."""
    allow_stage_conflicts: bool = False
    """Accept stages that declare a conflict with each other. It is true in runs from format 1 that have such stages."""

    @property
    def learners(self) -> tuple[Learner, ...]:
        return self.learner, *self.other_learners

    @property
    def engine_name(self) -> str:
        return select_engine(self.genome, self.engine)

    @property
    def mutates_genomes(self) -> bool:
        return any(stage.mutates_genomes() for stage in self.stages.values())

    def has_capability(self, capability: Capability) -> bool:
        return any(capability in stage.get_capabilities() for stage in self.stages.values())

    def get_held_out_suite(self) -> str | Suite:
        """Return `held_out.suite`, or else the name of the domain's first suite."""
        if suite := (self.held_out and self.held_out.suite) or next(iter(self.genome.get_domain().get_suites()), None):
            return suite
        raise UserError(
            f"a '{self.genome.name}' genome has no built-in suite. Set held_out.suite to a file of "
            "`courses: {name: COURSE}`."
        )

    @field_validator("held_out", mode="before")
    @classmethod
    def _expand_held_out(cls, held_out: object) -> object:
        return expand_held_out_shorthand(held_out)

    @field_validator("held_out")
    @classmethod
    def _resolve_held_out_sample(cls, held_out: HeldOut | None, info: ValidationInfo) -> HeldOut | None:
        if held_out is None or held_out.sample is not None or "genome" not in info.data:
            return held_out
        return held_out.model_copy(update={"sample": info.data["genome"].get_domain().scores_sampled_actions})

    @field_validator("sinks", mode="before")
    @classmethod
    def _wrap_single_sink(cls, sinks: object) -> object:
        if sinks is None or is_disabled(sinks):
            return ()
        return sinks if isinstance(sinks, list | tuple) else (sinks,)

    @field_validator("sinks")
    @classmethod
    def _reject_repeated_sinks(cls, sinks: tuple[Sink, ...]) -> tuple[Sink, ...]:
        for index, sink in enumerate(sinks):
            if sink in sinks[:index]:
                raise ValueError(f"'{sink.name}' is listed twice with the same settings. Keep one")
        return sinks

    @field_validator("engine")
    @classmethod
    def _normalise_engine(cls, engine: str | None) -> str | None:
        return engine and normalise_name(engine)

    @field_validator("stages", mode="before")
    @classmethod
    def _name_stages_by_label(cls, stages: object) -> object:
        if not isinstance(stages, dict):
            return stages
        named = {}
        for label, stage in stages.items():
            if isinstance(stage, dict | None) and "name" not in map(normalise_name, stage or {}):
                stage = {"name": label, **(stage or {})}
            if not is_disabled(stage):
                named[normalise_name(label)] = stage
        return named

    @model_validator(mode="after")
    def _check_components(self) -> Self:
        _run_check("engine", functools.partial(select_engine, self.genome), self.engine)
        if self.held_out:
            _run_check("held_out", Config.get_held_out_suite, self)
        _check_requirements(self.stages)
        for label, stage in self.stages.items():
            _run_check(f"stages.{label}", stage.check, self)
        if not self.allow_stage_conflicts:
            _check_conflicts(self.stages)
        if len(self.stages) < 2:
            raise make_validation_error(
                "stages", "needs a 'populate' stage and at least one other. Add them, or extend a preset."
            )
        for learner in self.learners:
            _run_check("learner", learner.check, self.genome)
            _run_check("learner", self._check_learner, learner)
        return self

    def _check_learner(self, learner: Learner) -> None:
        for other in self.learners:  # In a mixed population, each learner adopts the others' policies.
            learner.check_network(other.network)
        if learner.network.drives_any_body:
            learner.network.get_layout(self.genome)
        if self.genome.can_change_layout() and not learner.network.supports_remapping:
            raise ValueError(f"a '{learner.network.name}' network cannot follow an evolving body. Use mlp or recurrent")
        if self.engine in self.genome.get_domain().fused_engines and learner.network.name not in ("mlp", "body"):
            raise ValueError(f"the {self.engine} engine needs network.name: mlp. Use engine: cpu")


def check_new_run(config: Config) -> None:
    """Raise a UserError if a new run with `config` could not make progress. Stored runs are not held to this."""
    for label, stage in config.stages.items():
        try:
            stage.check_new_run(config)
        except ValueError as error:
            raise UserError(f"stages.{label}: {error}") from None
    max_return = _estimate_max_return(config.genome)
    unreachable = [
        f"stages.{label}.{setting} (minimum score {threshold:g})"
        for label, stage in config.stages.items()
        for setting, threshold in stage.get_score_thresholds().items()
        if threshold > max_return
    ]
    if unreachable:
        raise UserError(
            f"{' and '.join(unreachable)} cannot be met: genome.solved_return is {config.genome.solved_return:g}, so "
            f"scores above {max_return:g} are not expected. Set thresholds in the environment's own reward scale, "
            "or correct genome.solved_return."
        )


def _estimate_max_return(genome: Genome) -> float:
    if (max_return := genome.get_domain().max_return) is not None:
        return max_return
    return genome.solved_return + _SOLVED_RETURN_MARGIN * abs(genome.solved_return)


def _check_requirements(stages: dict[str, Stage]) -> None:
    provided: set[Capability] = set()
    for label, stage in stages.items():
        for capability in stage.requires:
            if capability not in provided:
                names = [repr(name) for name, member in Stage.get_members().items() if capability in member.provides]
                raise make_validation_error(
                    f"stages.{label}",
                    f"needs a {' or '.join(names) or 'preceding'} stage before it, which {capability.description}. "
                    "Add one, or extend a preset.",
                )
        provided.update(stage.get_capabilities())


def _check_conflicts(stages: dict[str, Stage]) -> None:
    for (label, stage), (other_label, other) in permutations(stages.items(), 2):
        for capability in stage.conflicts:
            if capability in other.get_capabilities():
                raise make_validation_error(
                    f"stages.{other_label}",
                    f"{capability.description}, which conflicts with stages.{label}. "
                    "Change its settings, or set one of the two stages to off.",
                )


def _run_check[T](key: str, check: Callable[[T], object], subject: T) -> None:
    try:
        check(subject)
    except (ValueError, UserError) as error:
        raise make_validation_error(key, str(error)) from None
