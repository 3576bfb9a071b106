"""The `poet` command. Each subcommand calls the function of its name in `poet`, and prints the result."""

import json
import logging
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import poet
from environments.core.errors import UserError
from poet.commands.tables import (
    build_pairs_table,
    build_scores_table,
    format_counts,
    format_duration,
    get_level_name,
    table,
)
from poet.executors import launcher
from poet.metrics.score_format import estimate_return_scale, format_score
from poet.storage.checkpoints import quote_path
from poet.storage.migrations import Document

app = typer.Typer(
    help="Open-ended co-evolution of agents and their environments.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Run = Annotated[Path, typer.Argument(metavar="DIR", help="A run directory.")]
Agent = Annotated[
    str, typer.Argument(metavar="AGENT", help="DIR, DIR:PAIR, either with @ITERATION, a file, or a shipped agent.")
]
On = Annotated[
    str | None, typer.Option(metavar="COURSE", help="A name, a genome file or DIR:PAIR. Default: the agent's own.")
]
Engine = Annotated[str | None, typer.Option(help="cpu (the default for walkers), cuda, box2d or gymnasium.")]
Steps = Annotated[str | None, typer.Option(metavar="N", help="The total environment steps to reach, such as 5e6.")]
Threads = Annotated[int | None, typer.Option(help="Default: every core.")]
Seed = Annotated[int, typer.Option(help="Of the first episode.")]
Sample = Annotated[
    bool | None, typer.Option(help="Draw actions from the policy's distribution. Default: only for mazes.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
Trust = Annotated[bool, typer.Option("--trust", help="Import the code that a stored run or file names.")]


def _print_items(*items: object) -> None:
    for item in items if launcher.is_leader() else ():
        if isinstance(item, str):
            print(item, flush=True)
        else:
            from rich.console import Console

            Console(width=None if sys.stdout.isatty() else 160).print(item)


def _print_status(status: Document) -> None:
    # Format 1 did not record the scale.
    return_scale = status.get("return_scale") or estimate_return_scale(pair["score"] for pair in status["pairs"])
    hardest = "".join(
        f" Hardest {milestone}: {get_level_name(level)}."
        for milestone in ("solved", "mastered")
        if (level := status.get(f"hardest_{milestone}"))
    )
    foremost = "" if status["foremost"] is None else f" Foremost pair: {status['foremost']}."
    _print_items(build_pairs_table(status["pairs"], return_scale))
    if status["report"]:
        _print_items(table(list(status["report"][0]), (list(row.values()) for row in status["report"])))
    _print_items(format_counts(status, return_scale))
    if origin := status.get("origin"):
        _print_items(f"Forked from {origin['run']} at iteration {origin['iteration']}.")
    _print_items(f"{format_duration(status['seconds'])} so far.{hardest}{foremost} Digest {status['digest'][:16]}.")


def _print_final_status(status: Document) -> None:
    _print_status(status)
    verb = "Stopped and saved" if status["interrupted"] else "Saved"
    directory = status["folder"]
    argument = quote_path(Path(directory))
    _print_items(
        f"{verb} in {directory}. View it with `poet gallery {argument}`, or continue with `poet resume {argument}`."
    )


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        _print_items(f"poet {version('poet-coevolution')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    config: Annotated[str | None, typer.Argument(metavar="[PRESET|FILE.yaml]", help="Default: poet.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: a new directory in runs/.")] = None,
    seed: int | None = None,
    iterations: int | None = None,
    minutes: float | None = None,
    steps: Steps = None,
    from_run: Annotated[
        str | None, typer.Option("--from", metavar="DIR[@ITERATION]", help="Fork this run, with its config.")
    ] = None,
    set: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Override a setting. May be repeated.")
    ] = None,
    engine: Engine = None,
    threads: Threads = None,
    trust: Trust = False,
) -> None:
    """Start or fork a run, on every core or on mpirun's ranks."""
    final_status = poet.run(
        config,
        out,
        seed=seed,
        iterations=iterations,
        minutes=minutes,
        steps=steps,
        from_run=from_run,
        set=set or (),
        engine=engine,
        threads=threads,
        trust=trust,
    )
    _print_final_status(final_status)


@app.command()
def resume(
    run_directory: Run,
    iterations: Annotated[int | None, typer.Option(help="The total to reach.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Further time.")] = None,
    steps: Steps = None,
    threads: Threads = None,
    trust: Trust = False,
) -> None:
    """Continue a run from its last checkpoint."""
    _print_final_status(
        poet.resume(run_directory, iterations=iterations, minutes=minutes, steps=steps, threads=threads, trust=trust)
    )


@app.command()
def sweep(
    configs: Annotated[list[str], typer.Argument(metavar="PRESET|FILE.yaml...")],
    out: Annotated[Path, typer.Option(metavar="DIR")],
    seeds: Annotated[str, typer.Option(help="Such as 0-4 or 1,3,5-7.")] = "0-4",
    vary: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B", help="Run each value of a setting. May be repeated.")
    ] = None,
    set: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Override a setting. May be repeated.")
    ] = None,
    steps: Annotated[str | None, typer.Option(metavar="N", help="Environment steps for each run, such as 5e6.")] = None,
    iterations: int | None = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Do only part I of N, from 0, as in a job array.")
    ] = None,
    threads: Threads = None,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """Run presets x seeds x varied settings. Run again, it skips finished runs and resumes the rest."""
    from poet.sweeps.command import run_sweep_command

    options: dict[str, Any] = {"steps": steps, "iterations": iterations, "shard": shard, "threads": threads}
    raise typer.Exit(
        run_sweep_command(configs, out, as_json, seeds=seeds, vary=vary or (), set=set or (), trust=trust, **options)
    )


@app.command()
def status(run_directory: Run, as_json: Json = False) -> None:
    """Show the status of a run at its last checkpoint."""
    if as_json:
        return _print_items(json.dumps(poet.status(run_directory)))
    return _print_status(poet.status(run_directory))


@app.command()
def presets(name: Annotated[str | None, typer.Argument()] = None) -> None:
    """List the presets, or print one as commented YAML."""
    result = poet.presets(name)
    _print_items(result.rstrip() if isinstance(result, str) else table(("preset", ""), result.items()))


@app.command()
def evaluate(
    agent: Agent,
    on: Annotated[
        str | None,
        typer.Option(metavar="COURSE|SUITE", help="A name, a genome or suite file, or DIR:PAIR. Default: its own."),
    ] = None,
    episodes: int = 100,
    seed: Seed = 0,
    sample: Sample = None,
    engine: Engine = None,
    threads: Threads = None,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """Score an agent on a course, or on each course of a suite, such as suite, maze-suite or a YAML file."""
    result = poet.evaluate(
        agent, on, episodes=episodes, seed=seed, sample=sample, engine=engine, threads=threads, trust=trust
    )
    if as_json:
        return _print_items(json.dumps(result))
    footer = (
        f"{result['episodes']:,} episodes with {'sampled' if result['sampled'] else 'deterministic'} actions on the "
        f"{result['engine']} engine: {result['env_steps']:,} steps, {result['steps_per_second']:,.0f} a second."
    )
    return _print_items(build_scores_table(result, on or "its own"), footer)


@app.command()
def replay(
    agent: Agent,
    on: On = None,
    out: Annotated[Path, typer.Option(metavar="FILE.gif|.mp4|.html")] = Path("replay.gif"),
    seed: Seed = 0,
    sample: Sample = None,
    engine: Engine = None,
    trust: Trust = False,
) -> None:
    """Record one episode, and print its return."""
    result = poet.replay(agent, on, out, seed=seed, sample=sample, engine=engine, trust=trust)
    score = format_score(result["return"], min(estimate_return_scale([result["return"]]), 1.0))
    _print_items(f"Return {score} in {result['steps']} steps ({result['ending']}). Wrote {result['file']}")


@app.command()
def gallery(
    run_directory: Run,
    out: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Default: gallery.html in the run.")] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write pictures and genome files here.")
    ] = None,
    trust: Trust = False,
) -> None:
    """Write a run as one HTML page that works offline."""
    _print_items(f"Wrote {poet.gallery(run_directory, out, images=images, trust=trust).resolve()}")


@app.command()
def figures(
    run_directory: Run,
    out: Annotated[Path, typer.Option(metavar="DIR")],
    format: Annotated[str, typer.Option(help="png, svg or pdf.")] = "png",
    trust: Trust = False,
) -> None:
    """Draw a run's bodies, its fitness by generation, its steps to learn and its Pareto front."""
    _print_items(*(f"Wrote {path}" for path in poet.figures(run_directory, out, format=format, trust=trust)))


@app.command()
def export(agent: Agent, out: Annotated[Path, typer.Option(metavar="FILE")], trust: Trust = False) -> None:
    """Write an agent as a plain JSON file."""
    _print_items(f"Wrote {poet.export(agent, out, trust=trust)}")


@app.command()
def genome(
    course: Annotated[str, typer.Argument(metavar="COURSE", help="A name, a genome file or DIR:PAIR.")],
    out: Annotated[Path, typer.Option(metavar="FILE.yaml|.svg|.png")],
    mutate: Annotated[int, typer.Option(help="How many times.")] = 0,
    seed: Annotated[int, typer.Option(help="Of the mutations, and of the course drawn.")] = 0,
    trust: Trust = False,
) -> None:
    """Save or draw an environment, after mutating it if asked."""
    _print_items(f"Wrote {out}: {poet.genome(course, out, mutate=mutate, seed=seed, trust=trust).describe()}")


@app.command()
def compare(
    run_directories: Annotated[list[Path], typer.Argument(metavar="DIR...")],
    out: Annotated[Path, typer.Option(metavar="FILE.png|.svg|.pdf|.csv")] = Path("comparison.png"),
    steps: Annotated[
        int | None, typer.Option(help="Environment steps to compare at. Default: the most that all runs reached.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Group runs that differ only in this setting. Repeatable.")
    ] = None,
    on: Annotated[
        str | None,
        typer.Option(metavar="SUITE|own", help="Score each run's latest agent on this suite, or on its own course."),
    ] = None,
    episodes: Annotated[int, typer.Option(help="For each course, with --on.")] = 100,
    engine: Engine = None,
    threads: Threads = None,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """Compare runs at equal steps in tables and a plot, grouping the seeds of one config."""
    from poet.metrics.report import format_comparison

    rows = poet.compare(
        run_directories,
        out,
        steps=steps,
        ignore=ignore or (),
        on=on,
        episodes=episodes,
        engine=engine,
        threads=threads,
        trust=trust,
    )
    if as_json:
        return _print_items(json.dumps(rows))
    return _print_items(*format_comparison(rows), f"Wrote {out}")


@app.command()
def check(config: Annotated[str, typer.Argument(metavar="PRESET|FILE.yaml")], trust: Trust = False) -> None:
    """Validate a config and test its environment."""
    poet.check(config, trust=trust)
    _print_items("The config and its environment are valid.")


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    launcher.PASS_SIGNALS_ON = False
    logging.basicConfig(format="%(message)s")
    logging.getLogger("poet").setLevel(logging.INFO)
    try:
        app(prog_name="poet")
    except UserError as error:
        if launcher.is_leader():
            print(f"poet: {error}", file=sys.stderr)
        sys.exit(2)
