"""The Gymnasium ids and their entry points. `import poet` loads this module, so it imports the engines lazily."""

import os
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from environments.genome import Genome
    from environments.gymnasium.arguments import GenomeResolver
    from environments.maze.genome import MazeGenome
    from environments.walker.genome import WalkerGenome

_WALKER_COURSES = {"BipedalWalker": "basic", "BipedalWalkerHardcore": "hardcore", "Walker": "flat"}
_STOCK_STEP_LIMITS = {"basic": 1600, "hardcore": 2000}


def register_ids() -> None:
    """The stock ids leave the time limit to Gymnasium, as its own do. The others end at their genome's horizon."""
    for name, course in _WALKER_COURSES.items():
        gymnasium.register(
            f"poet/{name}-v0",
            f"{__name__}:make_walker_env",
            vector_entry_point=f"{__name__}:make_walker_vector_env",
            reward_threshold=300,
            max_episode_steps=_STOCK_STEP_LIMITS.get(course),
            kwargs={"default_course": course},
        )
    gymnasium.register(
        "poet/Maze-v0", f"{__name__}:make_maze_env", vector_entry_point=f"{__name__}:make_maze_vector_env"
    )


def _find_genome(reference: object) -> "Genome":
    """Return the genome that the COURSE `reference` names."""
    from environments.core.errors import UserError
    from poet.loading.references import find_course

    if not isinstance(reference, str | os.PathLike):
        hint = " For one genome per environment, use make_vec without vectorization_mode."
        raise UserError(
            f"genome must be a course name, a path, a dictionary or a Genome, got {type(reference).__name__}."
            + (hint if isinstance(reference, list | tuple) else "")
        )
    return find_course(os.fspath(reference))


def _make_walker_resolver(horizon: int | None) -> "GenomeResolver[WalkerGenome]":
    from environments.gymnasium.arguments import GenomeResolver

    return GenomeResolver("walker", _find_genome, horizon)


def _get_default_walker(course: str) -> "WalkerGenome":
    from environments.genome import MAX_HORIZON

    return _make_walker_resolver(MAX_HORIZON if course in _STOCK_STEP_LIMITS else None).resolve_genome(course)


def make_walker_env(
    default_course: str,
    genome: object = None,
    render_mode: str | None = None,
    horizon: int | None = None,
    engine: str = "cpu",
) -> gymnasium.Env:
    from environments.core.errors import UserError

    if engine not in ("cpu", "box2d"):
        raise UserError(f"engine must be 'cpu' or 'box2d', got {engine!r}.")
    resolver = _make_walker_resolver(horizon)
    walker = resolver.resolve_genome(_get_default_walker(default_course) if genome is None else genome)
    env = walker.make_env(render_mode) if engine == "cpu" else walker.make_reference_env(render_mode)
    env.set_wrapper_attr("genome_resolver", resolver)
    return env


def make_walker_vector_env(
    default_course: str,
    genome: object = None,
    horizon: int | None = None,
    max_episode_steps: int | None = None,
    engine: str = "cpu",
    **options: Any,
) -> gymnasium.vector.VectorEnv:
    """As in `gymnasium.make`, a `max_episode_steps` of None is the id's time limit, and -1 is no limit."""
    from environments.core.errors import UserError
    from environments.walker.vector import WalkerVectorEnv

    if engine != "cpu":
        raise UserError(
            f"The native vector environment requires engine 'cpu', got {engine!r}. "
            "For 'box2d', add vectorization_mode='sync' or 'async'."
        )
    return WalkerVectorEnv(
        _get_default_walker(default_course) if genome is None else genome,
        _make_walker_resolver(horizon),
        max_episode_steps=_STOCK_STEP_LIMITS.get(default_course) if max_episode_steps is None else max_episode_steps,
        **options,
    )


def _make_maze_resolver(
    horizon: int | None, width: int | None, height: int | None, wall_count: int | None
) -> "GenomeResolver[MazeGenome]":
    """`horizon` overrides that of every maze. The other parameters configure the sampled mazes."""
    from environments.gymnasium.arguments import GenomeResolver
    from environments.maze.genome import DEFAULT_SIDE, MazeGenome
    from environments.maze.layouts import make_room

    layout = make_room(DEFAULT_SIDE if width is None else width, DEFAULT_SIDE if height is None else height)
    settings = {"layout": layout, "horizon": horizon, "wall_count": wall_count}
    template = MazeGenome.model_validate({key: value for key, value in settings.items() if value is not None})
    return GenomeResolver("maze", _find_genome, horizon, template.sample)


def make_maze_env(
    genome: object = None,
    render_mode: str | None = None,
    horizon: int | None = None,
    width: int | None = None,
    height: int | None = None,
    wall_count: int | None = None,
) -> gymnasium.Env:
    """With `genome` None, each episode has a new random maze."""
    from environments.maze.gymnasium_envs import MazeEnv

    resolver = _make_maze_resolver(horizon, width, height, wall_count)
    return MazeEnv(resolver.resolve_optional_genome(genome), resolver, render_mode)


def make_maze_vector_env(
    genome: object = None,
    horizon: int | None = None,
    width: int | None = None,
    height: int | None = None,
    wall_count: int | None = None,
    **options: Any,
) -> gymnasium.vector.VectorEnv:
    from environments.maze.gymnasium_envs import MazeVectorEnv

    return MazeVectorEnv(genome, _make_maze_resolver(horizon, width, height, wall_count), **options)


# Gymnasium reads an entry point's render modes to provide render_mode="human" through its own wrapper.
for _entry_point in (make_walker_env, make_maze_env):
    vars(_entry_point)["metadata"] = {"render_modes": ["rgb_array"]}
