"""The base of every domain's native vector environment: autoreset, seeding, reset options and per-lane genomes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from environments.genome import Genome
from environments.gymnasium.arguments import GenomeResolver, validate_render_mode, validate_reset_options

MAX_ENVS = 65_536
NO_STEP_LIMIT = 2**31 - 1


class StepBuffers(Protocol):
    """Each array has one row for each lane. After a reset, all but `observations` are zero."""

    @property
    def observations(self) -> np.ndarray: ...
    @property
    def rewards(self) -> np.ndarray: ...
    @property
    def terminated(self) -> np.ndarray: ...
    @property
    def truncated(self) -> np.ndarray: ...


class LanePool[G: Genome](Protocol):
    """A picklable batched engine that works in place. Resets are deferred, so they can share a call with steps."""

    @property
    def actions(self) -> np.ndarray: ...
    @property
    def outputs(self) -> StepBuffers: ...

    def schedule_reset(self, lane: int, genome: G, seed: int | None, rng: np.random.Generator) -> None:
        """Make the next `advance_lanes` of `lane` start an episode of `genome`."""

    def advance_lanes(self, lanes: np.ndarray | None = None) -> int:
        """Step or reset `lanes`, by default all, and write `outputs`. Return the number of episodes that ended."""


class GenomeVectorEnv[G: Genome, P: LanePool](VectorEnv, ABC):
    """Equivalent to `SyncVectorEnv` over the domain's single environments, in each of the three autoreset modes.

    `genome` is one reference for `genome_resolver`, or a sequence with one for each environment. `max_episode_steps`
    acts as Gymnasium's `TimeLimit`; None and -1 mean no limit.
    """

    def __init__(
        self,
        genome: object,
        genome_resolver: GenomeResolver[G],
        num_envs: int = 1,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
    ) -> None:
        if not 1 <= num_envs <= MAX_ENVS:
            raise ValueError(f"num_envs must be from 1 to {MAX_ENVS:,}, got {num_envs}")
        step_limit = NO_STEP_LIMIT if max_episode_steps is None or max_episode_steps == -1 else max_episode_steps
        if not isinstance(step_limit, int | np.integer) or step_limit < 1:
            raise ValueError(f"max_episode_steps must be a positive integer or -1, got {max_episode_steps!r}")
        self.num_envs, self.genome_resolver = num_envs, genome_resolver
        self.render_mode, self.autoreset_mode = validate_render_mode(render_mode), AutoresetMode(autoreset_mode)
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode}
        self._configured_genomes = self._resolve_genomes(genome, range(num_envs), None)
        self._current_genomes = list(self._configured_genomes)
        self.single_observation_space, self.single_action_space = self._make_spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._pool = self._make_pool(min(int(step_limit), NO_STEP_LIMIT))
        self._rngs_and_seeds: dict[int, tuple[np.random.Generator, int]] = {}
        self._ended_lanes: list[int] = []
        self._has_reset = False

    @property
    def genomes(self) -> tuple[G | None, ...]:
        """The genome of each environment's current episode. A sampled genome is None before the first reset."""
        return tuple(self._current_genomes)

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        return tuple(self._get_rng_and_seed(lane)[0] for lane in range(self.num_envs))

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(self._get_rng_and_seed(lane)[1] for lane in range(self.num_envs))

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Reset the environments selected by `options["reset_mask"]`, by default all.

        An integer `seed` seeds environment i with seed + i. `options["genome"]` is one genome or one for each
        environment, and lasts until it is replaced. List entries outside the mask are not read.
        """
        options = validate_reset_options(options, ("genome", "reset_mask"))
        mask, seeds = self._validate_mask(options.get("reset_mask")), self._expand_seed(seed)
        lanes = np.flatnonzero(mask).tolist()
        new_rngs = {lane: seeding.np_random(seeds[lane]) for lane in lanes if seeds[lane] is not None}
        if self.genome_resolver.has_genome_option(options):
            genomes = self._resolve_genomes(options["genome"], lanes, self._current_genomes[0])
            for lane, genome in zip(lanes, genomes, strict=True):
                self._configured_genomes[lane] = genome
        self._rngs_and_seeds |= new_rngs
        for lane in lanes:
            self._schedule_reset(lane, seeds[lane])
        self._pool.advance_lanes(np.array(lanes, np.int64))
        self._ended_lanes = [lane for lane in self._ended_lanes if not mask[lane]]
        self._has_reset = True
        return self._pool.outputs.observations.copy(), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        pool, outputs, actions = self._pool, self._pool.outputs, np.asarray(actions)
        if not self._has_reset:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        if self._ended_lanes and self.autoreset_mode == AutoresetMode.DISABLED:
            raise gymnasium.error.ResetNeeded(f"autoreset is disabled: reset environments {self._ended_lanes} first")
        self._check_actions(actions)
        pool.actions[:] = actions
        reset_count = len(self._schedule_autoresets()) if self._ended_lanes else 0
        if pool.advance_lanes():
            self._ended_lanes = np.flatnonzero(outputs.terminated | outputs.truncated).tolist()
        rewards, terminated, truncated = outputs.rewards.copy(), outputs.terminated.copy(), outputs.truncated.copy()
        info: dict[str, Any] = {}
        if self._ended_lanes and self.autoreset_mode == AutoresetMode.SAME_STEP:
            for lane in self._ended_lanes:
                final = {"final_obs": outputs.observations[lane].copy(), "final_info": self._get_lane_info(lane)}
                info = self._add_info(info, final, lane)
            reset_count = len(self._ended_lanes)
            pool.advance_lanes(np.array(self._schedule_autoresets()))
        if reset_count < self.num_envs:  # A reset has no info, and Gymnasium omits a key that no environment has.
            self._add_step_info(info)
        return outputs.observations.copy(), rewards, terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if not self._has_reset:
            raise gymnasium.error.ResetNeeded("call reset() before render()")
        return tuple(self._render_lane(lane, self._get_genome(lane)) for lane in range(self.num_envs))

    def _get_genome(self, lane: int) -> G:
        genome = self._current_genomes[lane]
        assert genome is not None, f"lane {lane} has no genome before the first reset"
        return genome

    def _get_rng_and_seed(self, lane: int) -> tuple[np.random.Generator, int]:
        if lane not in self._rngs_and_seeds:
            self._rngs_and_seeds[lane] = seeding.np_random()
        return self._rngs_and_seeds[lane]

    def _schedule_reset(self, lane: int, seed: int | None) -> None:
        genome, rng = self._configured_genomes[lane], self._get_rng_and_seed(lane)[0]
        if genome is None and self.genome_resolver.sample_genome:
            genome = self.genome_resolver.sample_genome(rng)
        self._current_genomes[lane] = genome
        self._pool.schedule_reset(lane, genome, seed, rng)

    def _schedule_autoresets(self) -> list[int]:
        """Schedule a reset of each lane whose episode has ended, and return those lanes."""
        ended_lanes, self._ended_lanes = self._ended_lanes, []
        for lane in ended_lanes:
            self._schedule_reset(lane, None)
        return ended_lanes

    def _validate_mask(self, reset_mask: np.ndarray | None) -> np.ndarray:
        mask = np.ones(self.num_envs, bool) if reset_mask is None else np.asarray(reset_mask)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must have shape ({self.num_envs},) and dtype bool, got {mask!r}")
        if not (self._has_reset or mask.all()):
            raise ValueError("reset_mask must select every environment in the first reset")
        return mask

    def _expand_seed(self, seed: int | Sequence[int | None] | None) -> Sequence[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if isinstance(seed, int | np.integer):
            return range(int(seed), int(seed) + self.num_envs)
        if len(seed) != self.num_envs:
            raise ValueError(f"a seed list must have num_envs ({self.num_envs}) entries, got {len(seed)}")
        return [None if lane_seed is None else int(lane_seed) for lane_seed in seed]

    def _resolve_genomes(self, references: object, lanes: Sequence[int], expected: G | None) -> list[G | None]:
        """Return a genome for each of `lanes`. All must have the spaces of `expected`, by default of the first."""

        def resolve_reference(reference: object, argument_name: str) -> G | None:
            nonlocal expected
            if (genome := self.genome_resolver.resolve_optional_genome(reference)) is not None:
                expected = expected or genome
                self._check_same_spaces(genome, expected, argument_name)
            return genome

        if isinstance(references, str) or not isinstance(references, Sequence | np.ndarray):
            return [resolve_reference(references, "genome")] * len(lanes)
        if len(references) != self.num_envs:
            raise ValueError(f"a genome list must have num_envs ({self.num_envs}) entries, got {len(references)}")
        resolved: dict[object, G | None] = {}
        genomes = []
        for lane in lanes:
            reference = references[lane]
            key = reference if isinstance(reference, str) else id(reference)
            if key not in resolved:  # A reference may name a file or a run, which is slow to read.
                resolved[key] = resolve_reference(reference, f"genome[{lane}]")
            genomes.append(resolved[key])
        return genomes

    @abstractmethod
    def _make_spaces(self) -> tuple[gymnasium.Space, gymnasium.Space]:
        """Return the observation space and the action space of one environment."""

    @abstractmethod
    def _make_pool(self, max_episode_steps: int) -> P:
        """Return an engine with `num_envs` lanes, which sets `truncated` after `max_episode_steps` steps."""

    @abstractmethod
    def _check_actions(self, actions: np.ndarray) -> None:
        """Raise `ValueError` unless `actions` has a valid action for each environment."""

    @abstractmethod
    def _render_lane(self, lane: int, genome: G) -> np.ndarray:
        """Return the state of `lane` as a uint8 array with shape (height, width, 3)."""

    def _check_same_spaces(self, genome: G, expected: G, argument_name: str) -> None:
        """Raise `ValueError` if `genome` has other spaces than `expected`. By default, all are equal."""

    def _get_lane_info(self, lane: int) -> dict[str, Any]:
        """Return the `info` of the last step of `lane`, as the single environment does."""
        return {}

    def _add_step_info(self, info: dict[str, Any]) -> None:
        """Add the batched `info` of the last step, with a mask `_key` for each key."""
