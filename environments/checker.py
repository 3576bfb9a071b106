"""The checks behind `poet check`: a genome's storage, layout, mutation, Gymnasium environment and engine."""

import pickle
import traceback
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from environments.core.errors import UserError
from environments.core.keys import Key, to_env_seed
from environments.core.overrides import find_overrides
from environments.domain import select_engine
from environments.genome import Genome, Layout
from environments.lanes_checker import find_lanes_problems
from environments.registry import DEFAULT_DOMAIN

_STEP_COUNT, _MUTANT_COUNT, _MUTATION_ATTEMPTS = 50, 5, 100


def can_mutate(genome: Genome) -> bool:
    """Return whether any of a fixed sample of mutations changes `genome`."""
    return any(genome.mutate(np.random.default_rng(seed)) != genome for seed in range(_MUTATION_ATTEMPTS))


def check_genome(genome: Genome, requires_mutation: bool = True, engine: str | None = None) -> None:
    """Raise a `UserError` that lists the defects of `genome` and of its `engine`, by default the domain's first."""
    problems = _run_check("Saving it", _check_storage(genome))
    if layout_problems := _run_check("layout()", _check_layout(genome)):
        problems += layout_problems
    else:
        mutation_problems = _run_check("Mutating it", _check_mutation(genome)) if requires_mutation else []
        env_problems = _run_check("Its environment", _check_env(genome)) if _defines_method(genome, "make_env") else []
        problems += mutation_problems + env_problems
        if not env_problems:  # The engine may wrap that environment, and would then repeat its defects.
            uses_mutants = requires_mutation and not mutation_problems
            problems += _run_check("Its engine", _check_lanes(genome, engine, uses_mutants))
    if problems:
        lines = [f"- {problem}" for problem in dict.fromkeys(problems)]
        raise UserError("\n".join([f"{type(genome).__name__} will not work in a run:", *lines]))


def _run_check(subject: str, check: Iterator[str]) -> list[str]:
    """Return the messages that `check` yields, followed by one for any exception that it raises."""
    problems = []
    try:
        for problem in check:
            problems.append(problem)
    except UserError as error:
        problems.append(str(error))
    except Exception as error:
        location = traceback.extract_tb(error.__traceback__)[-1]
        problems.append(
            f"{subject} raised {type(error).__name__}: {error} "
            f"(in {location.name}, {Path(location.filename).name}, line {location.lineno})"
        )
    return problems


def _defines_method(genome: Genome, method_name: str) -> bool:
    return bool(find_overrides(genome, Genome, [method_name]))


def _check_layout(genome: Genome) -> Iterator[str]:
    if not _defines_method(genome, "make_env"):
        if genome.domain_name == DEFAULT_DOMAIN:
            yield "It needs a make_env(render_mode) method, or the `domain_name` of a poet.Domain."
            return
        if not _defines_method(genome, "layout"):
            yield "It has no make_env(), so it needs a layout() method that names its observations and actions."
            return
    layout: object = genome.layout()
    if not isinstance(layout, Layout):
        yield f"layout() must return a poet.Layout, got {type(layout).__name__}."
        return
    for field, names in (("observations", layout.observations), ("actions", layout.actions)):
        if not (isinstance(names, tuple) and names and len(set(names)) == len(names)):
            yield f"layout().{field} must be a non-empty tuple of distinct names, got {names!r:.80}."


def _check_lanes(genome: Genome, engine: str | None, uses_mutants: bool) -> Iterator[str]:
    """A fused engine has no `Lanes`, so the domain's first other engine is checked instead."""
    domain = genome.get_domain()
    engines = (select_engine(genome, engine), *domain.get_engines(genome))
    neighbours = (
        [mutant for mutant in _sample_mutants(genome) if mutant.layout() == genome.layout()] if uses_mutants else []
    )
    if lanes_engine := next((name for name in engines if name not in domain.fused_engines), None):
        yield from find_lanes_problems(genome, neighbours, lanes_engine)


def _check_storage(genome: Genome) -> Iterator[str]:
    if Genome.members.get(genome.name) is not type(genome):
        yield 'It needs a name of its own, so that checkpoints can find its class: add `name: str = "..."`.'
    elif Genome.model_validate(genome.to_dict()) != genome or pickle.loads(pickle.dumps(genome)) != genome:
        yield "It changes when saved and loaded. Keep its genes as numbers, text and tuples."


def _sample_mutants(genome: Genome) -> list[Genome]:
    return [genome.mutate(np.random.default_rng(seed)) for seed in range(_MUTANT_COUNT)]


def _check_mutation(genome: Genome) -> Iterator[str]:
    mutants = _sample_mutants(genome)
    if not all(isinstance(mutant, Genome) for mutant in mutants):
        yield "mutate() must return a new genome, such as self.replace(gene=value)."
    elif mutants != _sample_mutants(genome):
        yield "mutate() gives different children from the same generator. Draw only from the `rng` that it is given."
    elif not can_mutate(genome):
        yield "mutate() never changes anything, so no new environment could be admitted."
    elif any(not set(mutant.layout().observations) & set(genome.layout().observations) for mutant in mutants):
        yield "A mutant shares no observations with its parent, so no policy can be transferred to it."


def _check_env(genome: Genome) -> Iterator[str]:
    for seed in (0, *map(to_env_seed, Key(0).seeds(2).tolist())):  # One evaluation seed and two training seeds.
        first, second = _collect_rollout(genome, seed), _collect_rollout(genome, seed)
        if not np.isfinite(first).all():
            yield "An observation or reward is NaN or infinite."
        elif not np.array_equal(first, second):
            yield "The same seed and actions give different episodes. Draw only from a seeded self.np_random."


def _collect_rollout(genome: Genome, seed: int) -> np.ndarray:
    """Return the observations and rewards of up to `_STEP_COUNT` random actions, as one flat array."""
    from gymnasium.spaces import flatdim, flatten

    with genome.make_env() as env:
        env.action_space.seed(0)
        reset_result = env.reset(seed=seed)
        if not (isinstance(reset_result, tuple) and len(reset_result) == 2):
            raise UserError("reset() must return (observation, info), as in Gymnasium.")
        values = list(flatten(env.observation_space, reset_result[0]))
        if len(values) != flatdim(env.observation_space):
            raise UserError(
                f"reset() returned {len(values)} values, expected {flatdim(env.observation_space)} "
                f"for {env.observation_space}."
            )
        for _ in range(_STEP_COUNT):
            result = env.step(env.action_space.sample())
            if len(result) != 5:
                raise UserError(
                    "step() must return (observation, reward, terminated, truncated, info), as in Gymnasium."
                )
            values += [*flatten(env.observation_space, result[0]), result[1]]
            if result[2] or result[3]:
                break
    return np.array(values, float)
