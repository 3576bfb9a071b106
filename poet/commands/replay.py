"""Record one episode as a film."""

from pathlib import Path
from typing import Any

from environments.domain import select_engine
from poet.executors.launch import Start, launch
from poet.loading.references import AgentLike, CourseLike, find_agent
from poet.metrics.course_scores import get_episode_seeds
from poet.outputs.files import check_output_path, open_output
from poet.viewing.film_data import build_film_data
from poet.viewing.pages import write_page
from poet.viewing.pictures import require_renderer
from poet.viewing.recordings import record, write_gif, write_mp4

_MAX_PAGE_FRAMES = 300


def replay(
    agent: AgentLike,
    on: CourseLike | None = None,
    out: str | Path = "replay.gif",
    *,
    seed: int = 0,
    sample: bool | None = None,
    engine: str | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """Record the episode that `evaluate` plays from `seed`, as GIF, MP4 or HTML.

    If `sample` is None, the domain decides whether a network's actions are sampled.
    """

    def write_replay(start: Start) -> dict[str, Any]:
        path, found = check_output_path(out, "replay", ".gif", ".mp4", ".html"), find_agent(agent, trust)
        genome, suffix = found.get_course(on, trust), path.suffix.lower()
        if suffix != ".html":
            require_renderer(genome)
        is_sampled = found.is_sampled_by_default(genome) if sample is None else sample
        job = record(found.get_policy_for(genome, is_sampled), genome, int(get_episode_seeds(seed, 1)[0]), is_sampled)
        film = start(genome.domain_name, select_engine(genome, engine), found.imports).run(job)
        if suffix == ".html":
            write_page("replay", path, genome.describe(), build_film_data(film, _MAX_PAGE_FRAMES))
        else:
            with open_output(path, "replay") as temporary_path:
                (write_gif if suffix == ".gif" else write_mp4)(film, temporary_path)
        return {"return": film.score, "steps": film.steps, "ending": film.ending, "file": str(path)}

    return launch(write_replay, 1)
