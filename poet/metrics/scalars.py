"""Compute the values that a run sends to its sinks, by tag."""

import re
from collections import defaultdict
from collections.abc import Sequence
from numbers import Real
from statistics import fmean

import numpy as np

from environments.genome import Genome
from poet.metrics.held_out import HeldOutRow
from poet.state.level_buffer import LevelBuffer
from poet.state.world import World

_GENE_RANGE = re.compile(r"(\d+\.?\d*)-(\d+\.?\d*)")


def get_held_out_scalars(rows: Sequence[HeldOutRow]) -> dict[str, float]:
    if not rows:
        return {}
    return {
        "held_out/mean": fmean(row["mean"] for row in rows),
        "held_out/solved_rate": fmean(row["solved_rate"] for row in rows),
        **{f"held_out_mean/{row['course']}": row["mean"] for row in rows},
        **{f"held_out_solved_rate/{row['course']}": row["solved_rate"] for row in rows},
    }


class TrainingScalars:
    """Follows a run's iterations in order, starting after `world`."""

    def __init__(self, world: World) -> None:
        self._previous_agents = world.agents
        self._gene_cache: dict[int, tuple[Genome, dict[str, float]]] = {}
        """By pair id, because a gene such as a maze's shortest path is expensive to compute."""

    def compute_scalars(self, world: World, seconds: float) -> dict[str, float]:
        summary = {**world.get_status_summary(), "seconds": seconds}
        scalars = {f"run/{name}": float(value) for name, value in summary.items() if isinstance(value, Real)}
        return scalars | self._compute_learner_scalars(world) | self._compute_curriculum_scalars(world)

    def _compute_learner_scalars(self, world: World) -> dict[str, float]:
        """Average over the agents that changed in this iteration, for each kind of learner."""
        values = defaultdict(list)
        for agent_id, agent in world.agents.items():
            if agent is not self._previous_agents.get(agent_id):
                learner = agent.learner
                for name, value in (learner.report(agent.state) | learner.get_diagnostics(agent.state)).items():
                    values[f"learner/{learner.name}/{name}"].append(value)
        self._previous_agents = world.agents
        return {tag: fmean(agent_values) for tag, agent_values in values.items()}

    def _compute_curriculum_scalars(self, world: World) -> dict[str, float]:
        """Summarise the level buffer, or the active pairs if there is none. A gene that a genome lacks counts as 0."""
        records, cache = world.get_state(LevelBuffer).records, {}
        pairs = [world.pairs[pair_id] for pair_id in records or world.active_ids if pair_id in world.pairs]
        for pair in pairs:
            entry = self._gene_cache.get(pair.id)
            is_current = entry is not None and entry[0] is pair.genome
            cache[pair.id] = entry if entry and is_current else (pair.genome, _get_numeric_genes(pair.genome))
        self._gene_cache = cache
        gene_rows = [genes for _, genes in cache.values()]
        columns = {
            f"genes/{name}": [genes.get(name, 0.0) for genes in gene_rows] for name in sorted(set().union(*gene_rows))
        }
        columns["curriculum/difficulty"] = [pair.difficulty for pair in pairs]
        columns["curriculum/regret"] = [record.regret for record in records.values()]
        scalars: dict[str, float] = {}
        for tag, column in columns.items():
            if len(values := np.array(column, float)):
                scalars |= {f"{tag}/mean": float(values.mean()), f"{tag}/max": float(values.max())}
        return scalars


def _get_numeric_genes(genome: Genome) -> dict[str, float]:
    """A range, such as `0.4-2.4`, gives two values. Other text is left out."""
    genes = {}
    for name, value in genome.genes().items():
        if isinstance(value, Real):
            genes[name] = float(value)
        elif isinstance(value, str) and (bounds := _GENE_RANGE.fullmatch(value)):
            genes |= {f"{name}_low": float(bounds[1]), f"{name}_high": float(bounds[2])}
    return genes
