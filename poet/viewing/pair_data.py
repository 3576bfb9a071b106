"""Each pair's entry in a gallery: its statistics, and its compressed pictures and film."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from agents.rollouts.jobs import Job, gather, play
from environments.domain import select_engine
from environments.genome import Genome
from environments.objectives import EvolvedReward
from poet.stages.confirmation import MASTERED_TEST, SOLVED_TEST
from poet.stages.score import Score
from poet.state.world import Pair, World
from poet.storage.migrations import Document
from poet.viewing.film_data import build_film_data, compress_bytes
from poet.viewing.genes import describe_changes, format_value, get_numeric_genes
from poet.viewing.pages import encode_json
from poet.viewing.recordings import Recording, record
from poet.viewing.series import Point, subsample_with_peak
from transfer.scores import build_score_request

_MIN_MASTERY_STARTS = 10
_FILM_START_COUNT = 4
"""On a compiled engine, a pair's film is the best of this many episodes."""
_MAX_FULL_RATE_FILMS, _MAX_POSE_STRIDE = 200, 8
_PAGE_FRAME_BUDGET, _MAX_FILM_FRAMES = 2000, 100
"""Limits on rendered frames, for renderers that build no scene."""
_BATCH_SIZE = 256
_MAX_CURVE_POINTS = 60


def is_level(pair: Pair) -> bool:
    """Return whether `pair` is a level of a curriculum, which shares another pair's agent."""
    return pair.agent != pair.id


def is_compiled(genome: Genome) -> bool:
    """Return whether the default engine runs outside Python, which makes extra episodes cheap."""
    return genome.get_domain().releases_gil and select_engine(genome) == "cpu"


def get_sample_setting(world: World) -> bool | None:
    """Return whether the run's scores sample actions, or None if the domain decides."""
    return next((stage.sample for stage in world.config.stages.values() if isinstance(stage, Score)), None)


def build_pair_entries(
    world: World,
    score_curves: Mapping[int, Sequence[Point]],
    admissions: Mapping[int, Document],
    steps_by_iteration: Mapping[int, float],
) -> Job[list[dict[str, object]]]:
    entries = []
    for batch in itertools.batched(world.pairs.values(), _BATCH_SIZE):
        results = yield from gather(_play_pair(world, pair) for pair in batch)
        entries += [
            {
                **_describe_pair(world, pair, admissions.get(pair.id, {})),
                **statistics,
                "admittedSteps": steps_by_iteration.get(pair.admitted),
                "curve": subsample_with_peak(score_curves.get(pair.id, ()), _MAX_CURVE_POINTS),
                "media": _encode_media(film, len(world.pairs)),
            }
            for pair, (statistics, film) in zip(batch, results, strict=True)
        ]
    return entries


def _play_pair(world: World, pair: Pair) -> Job[tuple[dict[str, object], Recording]]:
    """Return the score and state of `pair`, and its best episode.

    A level's stored score is absent or belongs to an earlier agent, so it is measured here with the current one.
    """
    if is_level(pair):
        start_count = _MIN_MASTERY_STARTS if is_compiled(pair.genome) else 1
    else:
        start_count = _FILM_START_COUNT if is_compiled(pair.genome) else 1
    policy, seeds = world.get_best_policy(pair), np.arange(start_count)
    request = build_score_request(pair.genome, policy, seeds, sample=get_sample_setting(world))
    if start_count > 1:
        outcomes = yield from play(request)
        returns, successes = outcomes.returns, pair.genome.successes(outcomes.returns, outcomes.endings)
        film = yield from record(request.policy, pair.genome, int(returns.argmax()), request.sample)
    else:
        film = yield from record(request.policy, pair.genome, 0, request.sample)
        returns, successes = np.array([film.score]), np.array([film.is_success])

    success_rate: float | None

    if is_level(pair):
        score, success_rate, source = float(returns.mean()), float(successes.mean()), "measured"
    elif pair.best_score is None:
        score, success_rate, source = pair.score, pair.success_rate, "latest"
    else:
        score, success_rate, source = pair.best_score, pair.success_rate, "best"
    # A pair that keeps no best policy has no confirming tests, so its state is that of the episodes at hand.
    observed_rate = 0 if source == "best" else success_rate or 0
    has_enough_starts = source != "measured" or start_count >= _MIN_MASTERY_STARTS
    if pair.mastered is not None or (observed_rate >= MASTERED_TEST.threshold and has_enough_starts):
        state = "mastered"
    elif pair.solved is not None or observed_rate >= SOLVED_TEST.threshold:
        state = "solved"
    else:
        state = "unsolved" if math.isfinite(score) else "unscored"
    statistics = {"score": score, "scoreSource": source, "successRate": success_rate, "state": state}
    return {**statistics, "startCount": start_count}, film


def _describe_pair(world: World, pair: Pair, admission: Document) -> dict[str, object]:
    agent, genome = world.agents.get(pair.agent), pair.genome
    parent = None if pair.parent is None else world.pairs.get(pair.parent)
    fields = ("id", "parent", "level", "difficulty", "admitted", "solved", "mastered", "retired", "novel")
    return {
        **{name: getattr(pair, name) for name in fields},
        "isLevel": is_level(pair),
        "environment": genome.describe(),
        "genes": {name: format_value(value) for name, value in genome.genes().items()},
        "numericGenes": get_numeric_genes(genome),
        "metrics": world.get_pair_metrics(pair),
        "learner": agent.learner.name if agent else None,
        "donor": admission.get("donor"),
        "mutation": admission.get("mutation"),
        "changes": describe_changes(parent.genome, genome) if parent else [],
        "transfers": [{"source": transfer.source, "iteration": transfer.iteration} for transfer in pair.transfers],
        "rewardWeights": genome.objective.weights if isinstance(genome.objective, EvolvedReward) else None,
    }


def _encode_media(film: Recording, pair_count: int) -> str:
    """The page decompresses a pair's media only when it shows them."""
    max_frames = min(max(_PAGE_FRAME_BUDGET // pair_count, 2), _MAX_FILM_FRAMES)
    pose_stride = min(math.ceil(pair_count / _MAX_FULL_RATE_FILMS), _MAX_POSE_STRIDE)
    film_data, renderer = build_film_data(film, max_frames, pose_stride), film.renderer
    media = {
        "film": film_data,
        "courseSvg": renderer.draw_svg(film.genome, film.seed) if renderer and "scene" in film_data else None,
        "bodySvg": renderer.draw_body_svg(film.genome) if renderer else None,
    }
    return compress_bytes(encode_json(media).encode())
