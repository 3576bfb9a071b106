"""Export, load and check agents and genomes outside a run."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from agents.policy import Policy
from agents.rollouts.registry import prepare_engine
from agents.specialisation import specialise_policy
from environments.checker import can_mutate, check_genome
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.user_code import stored_file_scope, trust_scope
from environments.genome import Genome
from poet.commands.preflight import check_runnable
from poet.config.code_paths import anchor_code_paths
from poet.loading.config_layers import Source, load_config
from poet.loading.references import AgentLike, CourseLike, find_agent, find_course, read_agent_file
from poet.outputs.files import check_output_path, open_output, save_image, save_svg, write_genome
from poet.storage.agent_files import write_agent

MAX_MUTATIONS = 10_000
_GENOME_SUFFIXES = (".yaml", ".yml", ".svg", ".png")
log = logging.getLogger("poet")


def export(agent: AgentLike, out: str | Path, *, trust: bool = False) -> Path:
    """Write an agent as a JSON file, which `load_agent` and every command read."""
    path, found = check_output_path(out, "agent"), find_agent(agent, trust)
    policy = found.get_weights_policy()
    with open_output(path, "agent") as temporary_path:
        write_agent(
            replace(policy, network=anchor_code_paths(policy.network, path)),
            anchor_code_paths(found.genome, path),
            temporary_path,
        )
    return path


def load_agent(agent: AgentLike, *, trust: bool = False) -> Policy:
    """Return a callable from observations to actions, whose `to_torch()` is a module.

    A `body` network is specialised to the body that it was saved with.
    """
    if isinstance(agent, str | Path) and os.path.isfile(agent):
        with stored_file_scope(trust):
            policy = read_agent_file(Path(agent), with_genome=False)[0]
        if not policy.network.drives_any_body:
            return policy
    found = find_agent(agent, trust)
    policy = found.get_weights_policy()
    return specialise_policy(policy, found.genome).with_action_space(found.genome) if found.genome else policy


def genome(
    course: CourseLike = "flat", out: str | Path | None = None, *, mutate: int = 0, seed: int = 0, trust: bool = False
) -> Genome:
    """Return the genome of `course` after `mutate` mutations, and save or draw it if `out` is given."""
    if not 0 <= mutate <= MAX_MUTATIONS or not 0 <= seed < 2**63:
        raise UserError(f"--mutate must be from 0 to {MAX_MUTATIONS:,}, and --seed must not be negative.")
    original, rng = find_course(course, trust), Key(seed).child("mutate").rng()
    if mutate and not can_mutate(original):
        raise UserError(
            f"--mutate {mutate} would change nothing: this environment ({original.describe()}) has no mutable genes. "
            "Start from one that has, such as 'flat', or omit --mutate."
        )
    mutant = original
    for _ in range(mutate):
        mutant = mutant.mutate(rng)
    if mutate and mutant == original:
        log.warning("With --seed %d, the mutations leave the genome unchanged. Try another seed.", seed)
    if out is not None:
        save_genome(mutant, out, seed)
    return mutant


def save_genome(genome: Genome, out: str | Path, seed: int = 0) -> Path:
    """Write `genome` as YAML, SVG or PNG. `seed` picks the course to draw, where each episode has its own."""
    from poet.viewing.pictures import draw_picture, draw_svg

    path = check_output_path(out, "genome", *_GENOME_SUFFIXES)
    if path.suffix.lower() == ".svg":
        save_svg(draw_svg(genome, seed), path, "genome")
    elif path.suffix.lower() == ".png":
        save_image(draw_picture(genome, seed), path, "genome")
    else:
        write_genome(genome, path)
    return path


def check(subject: Genome | Source, *, trust: bool = False) -> None:
    """Raise a `UserError` that explains what would stop a genome or a config from working in a run."""
    if isinstance(subject, Genome):
        check_genome(subject)
        return
    with trust_scope(trust):
        config = load_config(subject)
        check_runnable(config)
        if config.engine_name != "cpu":  # That engine is always available, and preparing it compiles it.
            prepare_engine(config.genome.domain_name, config.engine_name)
        check_genome(config.genome, requires_mutation=config.mutates_genomes, engine=config.engine_name)
