"""Figures of one run for a paper: what its stages and its foremost learner plot, and a contact sheet of its bodies."""

import math
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from agents.plots import Plot
from environments.core.errors import UserError
from environments.renderer import Shape
from poet.metrics.figure import COLOURS, RC_PARAMS
from poet.outputs.files import check_output_path, save_figure
from poet.state.world import Pair, World
from poet.storage.snapshots import load_run

_FORMATS = ("png", "svg", "pdf")
_MAX_BODY_COUNT, _SHEET_COLUMNS = 24, 6


def figures(run: str | Path, out: str | Path, *, format: str = "png", trust: bool = False) -> list[Path]:
    """Write one file for each figure in the directory `out`, and return their paths."""
    if (suffix := format.strip().lower().removeprefix(".")) not in _FORMATS:
        raise UserError(f"format must be one of {', '.join(_FORMATS)}, got '{format}'.")
    world = load_run(run, trust=trust)
    plots = [plot for stage in world.config.stages.values() for plot in stage.get_plots(world)]
    if world.pairs and (agent := world.agents.get(world.get_foremost_pair().agent)):
        plots += agent.learner.get_plots(agent.state)
    with matplotlib.rc_context(RC_PARAMS):
        drawn = {plot.name: _draw_plot(plot) for plot in plots}
        if world.config.genome.can_change_layout() and (sheet := _draw_bodies(world)):
            drawn["bodies"] = sheet
        if not drawn:
            raise UserError(
                f"{run} has no bodies, lifetimes or Pareto front to draw. Use `poet compare` for its curves."
            )
        paths = [check_output_path(Path(out, f"{name}.{suffix}"), "figure") for name in drawn]
        for figure, path in zip(drawn.values(), paths, strict=True):
            save_figure(figure, path, "figure", dpi=200)
    return paths


def _draw_plot(plot: Plot) -> Figure:
    figure = Figure(figsize=(4.5, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel=plot.x_label, ylabel=plot.y_label)
    lines = [
        axes.plot(
            *np.reshape(points, (-1, 2)).T,
            "o" if plot.is_scatter else "-",
            color=COLOURS[index % len(COLOURS)],
            markersize=4,
        )[0]
        for index, points in enumerate(plot.series.values())
    ]
    if len(lines) > 1:
        axes.legend(lines, list(plot.series), frameon=False)
    return figure


def _draw_bodies(world: World) -> Figure | None:
    """Draw the best scorers' distinct bodies, at one scale."""
    bodies: dict[bytes, tuple[Pair, list[Shape]]] = {}
    for pair in sorted((pair for pair in world.pairs.values() if pair.scores), key=lambda pair: -pair.score):
        renderer = pair.genome.get_domain().get_renderer(pair.genome)
        if len(bodies) < _MAX_BODY_COUNT and (shapes := renderer.build_body_shapes(pair.genome) if renderer else []):
            bodies.setdefault(b"".join(vertices.tobytes() for _, vertices in shapes), (pair, shapes))
    if not bodies:
        return None
    column_count = min(len(bodies), _SHEET_COLUMNS)
    row_count = math.ceil(len(bodies) / column_count)
    figure = Figure(figsize=(1.5 * column_count, 1.5 * row_count), layout="constrained")
    panels = figure.subplots(row_count, column_count, sharex=True, sharey=True, squeeze=False).ravel()
    for axes in panels:
        axes.set(aspect="equal")
        axes.set_axis_off()
    for axes, (pair, shapes) in zip(panels, bodies.values(), strict=False):
        for colour, vertices in shapes:
            axes.fill(*vertices.T, color=colour, linewidth=0)
        axes.set_title(f"{pair.id}: {pair.score:.0f}", loc="center")
    return figure
