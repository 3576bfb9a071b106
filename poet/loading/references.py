"""Resolve the AGENT and COURSE arguments of the command line."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agents.external_policy import ExternalPolicy
from agents.policy import Policy
from environments.core.errors import UserError, check_path_access, format_suggestion
from environments.core.user_code import stored_file_scope
from environments.domain import get_courses
from environments.genome import Genome, Layout
from environments.registry import WEIGHT_LIST_COURSE
from poet.config.code_paths import relocate_code
from poet.config.genome_files import read_genome
from poet.state.world import Pair, World
from poet.storage.agent_files import read_agent
from poet.storage.snapshots import load_snapshot
from transfer.remap import remap

AgentLike = str | Path | Policy | Callable[[Any], Any]
CourseLike = str | Path | Genome
SHIPPED_AGENTS = Path(__file__).parent.with_name("shipped")
_FIRST_POSITIONAL_CHANNEL = "observation 0"
"""A Gymnasium environment's channels are only numbered, so they cannot be matched with another's by name."""


@dataclass(frozen=True)
class FoundAgent:
    policy: Policy | Callable[[Any], Any]
    """A `Policy`, or a user's function or torch module."""
    genome: Genome | None
    """The environment that it was trained on, if known."""
    imports: tuple[str, ...] = ()

    def get_course(self, on: CourseLike | None, trust: bool) -> Genome:
        """Return the genome that `on` names. A named course is adapted to the agent, which keeps its own body."""
        if on is None:
            return self.genome or get_courses()[WEIGHT_LIST_COURSE]
        genome = find_course(on, trust)
        if self.genome and self.genome.domain_name == genome.domain_name and str(on).lower() in get_courses():
            return genome.get_domain().adapt_course(genome, self.genome)
        return genome

    def is_sampled_by_default(self, genome: Genome) -> bool:
        """Return whether actions are sampled on `genome` if the user does not choose."""
        return isinstance(self.policy, Policy) and genome.get_domain().scores_sampled_actions

    def get_policy_for(self, genome: Genome, sample: bool = False) -> Policy | ExternalPolicy:
        """Return the policy with the channels of `genome`. Raise a `UserError` if it cannot play there."""
        if not isinstance(self.policy, Policy):
            if sample:
                raise UserError(
                    "sample=True needs a POET policy: a function or a torch module has no action distribution. "
                    "Sample inside the function instead."
                )
            return ExternalPolicy.for_genome(self.policy, genome)
        own_layout, layout = self.policy.layout, genome.layout()
        if own_layout != layout and layout.observations[:1] == (_FIRST_POSITIONAL_CHANNEL,):
            raise UserError(
                f"This agent was made for another kind of environment: it has {_describe_layout(own_layout)}, and "
                f"the environment has {_describe_layout(layout)}."
            )
        return remap(self.policy, layout)

    def get_weights_policy(self) -> Policy:
        if not isinstance(self.policy, Policy):
            raise UserError(f"Expected a run, an agent file or a poet.Policy, got a {type(self.policy).__name__}.")
        return self.policy


def _describe_layout(layout: Layout) -> str:
    action_kind = "discrete" if layout.discrete else "continuous"
    return f"{len(layout.observations)} observations and {len(layout.actions)} {action_kind} actions"


def find_agent(reference: AgentLike, trust: bool = False) -> FoundAgent:
    if callable(reference):
        return FoundAgent(reference, None)
    shipped = {path.stem: path for path in SHIPPED_AGENTS.glob("*.json")}
    path = Path(reference) if os.path.exists(reference) else shipped.get(str(reference).lower(), Path(reference))
    if os.path.isfile(path):
        with stored_file_scope(trust):
            policy, genome = read_agent_file(path)
            return FoundAgent(policy, relocate_code(genome, None, path))
    if found := _find_pair(str(reference), trust):
        world, pair = found
        return FoundAgent(world.get_best_policy(pair).check(), pair.genome, world.config.imports)
    raise UserError(
        f"There is no run, agent file or shipped agent '{reference}'. Shipped: {', '.join(sorted(shipped))}."
    )


def read_agent_file(path: Path, with_genome: bool = True) -> tuple[Policy, Genome | None]:
    try:
        return read_agent(path, with_genome)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def find_course(reference: CourseLike, trust: bool = False, relative_to: Path = Path()) -> Genome:
    if isinstance(reference, Genome):
        return reference
    if str(reference).lower() in get_courses():
        return get_courses()[str(reference).lower()]
    if os.path.isfile(relative_to / reference):
        with stored_file_scope(trust):
            return read_genome(relative_to / reference)
    if found := _find_pair(str(relative_to / reference), trust):
        return found[1].genome
    raise UserError(
        f"There is no course, genome file or run '{reference}'. "
        f"{format_suggestion(str(reference).lower(), get_courses())}"
    )


def _find_pair(reference: str, trust: bool) -> tuple[World, Pair] | None:
    """Load the pair that `reference` names: DIR, DIR:PAIR, DIR@ITERATION or DIR:PAIR@ITERATION."""
    parts = re.fullmatch(r"(.+?)(?::([^:@/\\]+))?(?:@(\d{1,18}))?", reference, re.DOTALL)
    run_directory, name, iteration = (
        (reference, None, None) if os.path.isdir(reference) or not parts else parts.groups()
    )
    if not os.path.isdir(run_directory):
        check_path_access(Path(run_directory))
        return None
    world = load_snapshot(Path(run_directory), None if iteration is None else int(iteration), trust=trust).world
    if not world.pairs:
        raise UserError(f"{run_directory} had no pairs yet at iteration {world.iteration}. Let it run for longer.")
    if name is None:
        return world, world.get_foremost_pair()
    if not (name.isdecimal() and len(name) < 19 and int(name) in world.pairs):
        raise UserError(f"{run_directory} has no pair {name}. Its pairs are {_format_id_ranges(sorted(world.pairs))}.")
    return world, world.pairs[int(name)]


def _format_id_ranges(ids: list[int]) -> str:
    known = set(ids)
    starts, ends = [id for id in ids if id - 1 not in known], [id for id in ids if id + 1 not in known]
    return ", ".join(
        str(start) if start == end else f"{start} to {end}" for start, end in zip(starts, ends, strict=True)
    )
