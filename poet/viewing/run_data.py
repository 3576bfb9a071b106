"""The JSON from which a gallery's scripts draw a run."""

import contextlib
import os
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from agents.rollouts.jobs import Job
from environments.core.errors import UserError
from environments.core.keys import Key
from poet.config.code_paths import map_code_names
from poet.config.yaml_files import to_yaml
from poet.metrics.score_format import LEVEL_NAMES
from poet.state.world import World
from poet.storage.checkpoints import list_checkpoint_iterations, quote_path
from poet.storage.logs import FORMULA_PREFIXES, HELD_OUT, METRICS, SCORES, read_events, read_table
from poet.storage.snapshots import Snapshot, load_snapshot
from poet.viewing.genes import get_numeric_genes
from poet.viewing.pair_data import build_pair_entries, get_sample_setting, is_compiled, is_level
from poet.viewing.series import Point, subsample_evenly
from transfer.scores import compute_score_matrix

_MAX_CURVE_POINTS = 400
_METRIC_COLUMNS = ("solved", "annecs", "mean_score", "best_score")


def build_run_data(run_directory: Path, snapshot: Snapshot, trust: bool) -> Job[dict[str, object]]:
    world, code_names = snapshot.world, list[str]()
    map_code_names(world.config.to_dict(), code_names.append)
    events, metrics = read_events(run_directory, world.iteration), read_table(run_directory, METRICS, world.iteration)
    score_curves: dict[int, list[Point]] = defaultdict(list)
    for row in read_table(run_directory, SCORES, world.iteration):
        if row["score"] is not None:
            score_curves[int(row["pair"])].append((row["env_steps"], row["score"]))
    admissions = {event["pair"]: event for event in events if event["event"] == "admitted" and "pair" in event}
    steps_by_iteration = {int(row["iteration"]): row["env_steps"] for row in metrics}
    has_levels = any(map(is_level, world.pairs.values()))
    return {
        "status": snapshot.status,
        "config": to_yaml(world.config.to_dict()),
        "quotedDirectory": quote_path(Path(os.path.realpath(run_directory))),
        "commandFlags": " --trust" if code_names else "",
        "classNames": LEVEL_NAMES,
        "formulaPrefixes": FORMULA_PREFIXES,
        "metrics": {
            column: [
                (row["env_steps"], row[column])
                for row in subsample_evenly([row for row in metrics if row.get(column) is not None], _MAX_CURVE_POINTS)
            ]
            for column in _METRIC_COLUMNS
        },
        "solutions": [(event["env_steps"], event["difficulty"]) for event in events if event["event"] == "solved"],
        "masteries": [(event["env_steps"], event["difficulty"]) for event in events if event["event"] == "mastered"],
        "heldOut": _read_held_out_curves(run_directory, world.iteration),
        "geneMeans": _compute_gene_means(run_directory, world, trust) if has_levels else {},
        "pairs": (yield from build_pair_entries(world, score_curves, admissions, steps_by_iteration)),
        "matrix": (yield from _compute_matrix(world)),
    }


def _read_held_out_curves(run_directory: Path, last_iteration: int) -> list[dict[str, object]]:
    """Return the curves of the mean over courses, with the name None, and then those of each course."""
    rows = read_table(run_directory, HELD_OUT, last_iteration)
    curves: list[dict[str, object]] = []
    for course in [None, *dict.fromkeys(row["course"] for row in rows)] if rows else []:
        rows_by_steps = defaultdict(list)
        for row in rows:
            if course in (None, row["course"]) and None not in (row["mean"], row["solved_rate"]):
                rows_by_steps[row["env_steps"]].append(row)
        evaluations = subsample_evenly(list(rows_by_steps.items()), _MAX_CURVE_POINTS)
        curves.append(
            {"name": course}
            | {
                name: [(steps, fmean(row[column] for row in group)) for steps, group in evaluations]
                for name, column in (("returns", "mean"), ("successRates", "solved_rate"))
            }
        )
    return curves


def _compute_gene_means(run_directory: Path, world: World, trust: bool) -> dict[str, list[Point]]:
    """Return each gene's mean over the stored levels at each retained checkpoint. An absent gene counts as 0."""

    def read_genes(world: World) -> tuple[int, list[dict[str, float]]]:
        return world.env_steps, [get_numeric_genes(pair.genome) for pair in world.get_active_pairs() if is_level(pair)]

    history = []
    for iteration in list_checkpoint_iterations(run_directory):
        if iteration < world.iteration:
            with contextlib.suppress(UserError):  # It is damaged, or a running process has just pruned it.
                history.append(read_genes(load_snapshot(run_directory, iteration, trust=trust).world))
    history.append(read_genes(world))
    return {
        name: [(steps, fmean(genes.get(name, 0) for genes in levels)) for steps, levels in history if levels]
        for name in dict.fromkeys(name for _, levels in history for genes in levels for name in genes)
    }


def _compute_matrix(world: World) -> Job[dict[str, object] | None]:
    """Score the agents on pairs from across the range of difficulty, easiest first. It needs two agents."""
    max_count, episode_count = (24, 2) if is_compiled(world.config.genome) else (8, 1)
    pairs = subsample_evenly(sorted(world.pairs.values(), key=lambda pair: (pair.difficulty, pair.id)), max_count)
    agent_pairs = list({pair.agent: pair for pair in pairs}.values())
    if len(agent_pairs) < 2:
        return None
    policies, genomes = [*map(world.get_best_policy, agent_pairs)], [pair.genome for pair in pairs]
    scores = yield from compute_score_matrix(policies, genomes, episode_count, Key(0), sample=get_sample_setting(world))
    return {
        "agents": [pair.agent for pair in agent_pairs],
        "environments": [pair.id for pair in pairs],
        "scores": scores.tolist(),
        "episodeCount": episode_count,
    }
