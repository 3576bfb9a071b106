"""Enhanced POET's terrain: a height profile drawn by a small evolving network (Wang et al., 2020)."""

import functools
import graphlib
from collections.abc import Callable, Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from environments.core.settings import NonNegative, Settings
from environments.genome import Difficulty
from environments.walker.task import CELLS, FINISH_X, PAD_CELLS
from environments.walker.terrains.course import Course, Terrain
from environments.walker.terrains.obstacles import CourseBuilder, Obstacles

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda z: z,
    "square": lambda z: np.clip(z, -60, 60) ** 2,
    "sine": lambda z: np.sin(np.clip(5 * z, -60, 60)),
    "tanh": lambda z: np.tanh(2.5 * z),
    "sigmoid": lambda z: 1 / (1 + np.exp(-np.clip(5 * z, -60, 60))),
}
INPUT, OUTPUT = -1, 0
MAX_NODES = 200
MIN_RELIEF, MAX_RELIEF = 0.25, 16.0
"""Metres from the lowest point to the highest."""


class Node(Settings):
    id: int = Field(ge=0)
    activation: Literal["identity", "square", "sine", "tanh", "sigmoid"] = "identity"
    bias: float = Field(0.0, ge=-10, le=10)


class Link(Settings):
    source: int
    target: int
    weight: float = Field(ge=-10, le=10)
    enabled: bool = True


class Cppn(Terrain):
    """Node -1 is the position along the course and node 0 the height."""

    name: str = "cppn"
    nodes: tuple[Node, ...] = Field((Node(id=OUTPUT),), max_length=MAX_NODES)
    links: tuple[Link, ...] = Field((Link(source=INPUT, target=OUTPUT, weight=0.05),), max_length=4 * MAX_NODES)
    scale: NonNegative = 1.0
    """Multiplies the output. Mutation sets it, to keep the relief within bounds."""
    add_node: float = Field(0.1, ge=0, le=0.5)
    delete_node: float = Field(0.075, ge=0, le=0.5)
    """The probabilities of the two structural mutations."""
    obstacles: Obstacles | None = None
    """Roughness, gaps, stumps and stairs on top of the profile."""

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        check_network(self.nodes, self.links)
        relief = np.ptp(self.compute_profile())
        if not relief <= 4 * MAX_RELIEF:
            raise ValueError(f"the profile spans {relief:.3g} m, over the limit of {4 * MAX_RELIEF:g}. Lower `scale`.")
        return self

    def compute_profile(self) -> np.ndarray:
        return self.scale * compute_heights(self.nodes, self.links)

    def build(self, rng: np.random.Generator) -> Course:
        return (self.obstacles or Obstacles()).build(rng, self.compute_profile().tolist())

    def genes(self) -> dict[str, object]:
        shape = {"nodes": len(self.nodes) - 1, "relief": round(float(np.ptp(self.compute_profile())), 2)}
        return {**shape, **(self.obstacles.genes() if self.obstacles else {})}

    def difficulty(self) -> Difficulty:
        obstacles, profile = self.obstacles or Obstacles(), self.compute_profile()
        builder = CourseBuilder(obstacles, np.random.default_rng(self.seed or 0))
        level, measure = obstacles.compute_difficulty(obstacles.fill_builder(builder, profile.tolist()).to_course())
        mean_slope = np.abs(np.diff(builder.compute_exposed_profile(profile))).sum() / FINISH_X
        return Difficulty(level, measure + 4 * float(mean_slope))

    def mutate(self, rng: np.random.Generator) -> Self:
        obstacles = self.obstacles and self.obstacles.mutate(rng)
        while True:
            nodes, links = mutate_network(self.nodes, self.links, self.add_node, self.delete_node, rng)
            relief = float(np.ptp(compute_heights(nodes, links)))
            if relief < 1e-6 and np.ptp(self.compute_profile()) > 1e-6:  # The input no longer reaches the output.
                continue
            target_relief = rng.uniform(0.25, 0.75) if relief < MIN_RELIEF else rng.uniform(12, 16)
            scale = 1.0 if MIN_RELIEF <= relief <= MAX_RELIEF else target_relief / max(relief, 1e-6)
            return self.with_new_seed(rng, nodes=nodes, links=links, scale=scale, obstacles=obstacles)


@functools.lru_cache(maxsize=1024)
def check_network(nodes: tuple[Node, ...], links: tuple[Link, ...]) -> None:
    """Raise a ValueError unless `nodes` and `links` form a feed-forward network with an output."""
    ids = {node.id for node in nodes}
    if OUTPUT not in ids or len(ids) < len(nodes):
        raise ValueError("nodes need distinct ids, one of them 0 for the output")
    for index, link in enumerate(links):
        if undefined_ids := ({link.source} - {INPUT} | {link.target}) - ids:
            raise ValueError(f"links[{index}] references undefined node id {min(undefined_ids)}")
    try:
        _sort_node_ids(nodes, links)
    except graphlib.CycleError:
        raise ValueError("the links form a loop; a CPPN is feed-forward") from None


def mutate_network(
    parent_nodes: Sequence[Node],
    parent_links: Sequence[Link],
    add_probability: float,
    delete_probability: float,
    rng: np.random.Generator,
) -> tuple[list[Node], list[Link]]:
    """Add or delete at most one node, and then perturb the biases and weights."""
    nodes, links, draw = list(parent_nodes), list(parent_links), rng.random()
    hidden = [node.id for node in nodes if node.id != OUTPUT]
    if draw < add_probability and links and len(nodes) < MAX_NODES and len(links) + 2 <= 4 * MAX_NODES:
        new_id, split_index = max(node.id for node in nodes) + 1, int(rng.integers(len(links)))
        old_link = links[split_index]
        nodes.append(Node(id=new_id, activation=rng.choice(list(ACTIVATIONS)), bias=rng.normal(0, 0.1)))
        links[split_index] = old_link.replace(enabled=False)
        links += [Link(source=old_link.source, target=new_id, weight=1), old_link.replace(source=new_id, enabled=True)]
    elif draw > 1 - delete_probability and hidden:
        deleted_id = hidden[rng.integers(len(hidden))]
        nodes = [node for node in nodes if node.id != deleted_id]
        links = [link for link in links if deleted_id not in (link.source, link.target)]
    nodes = [node.replace(bias=_perturb_value(node.bias, rng)) for node in nodes]
    return nodes, [link.replace(weight=_perturb_value(link.weight, rng)) for link in links]


def _sort_node_ids(nodes: Sequence[Node], links: Sequence[Link]) -> list[int]:
    sources = {node.id: [link.source for link in links if link.target == node.id] for node in nodes}
    return list(graphlib.TopologicalSorter(sources).static_order())


def _perturb_value(value: float, rng: np.random.Generator) -> float:
    return round(min(max(value + rng.normal(0, 0.1), -10), 10), 5) if rng.random() < 0.75 else value


def compute_heights(nodes: Sequence[Node], links: Sequence[Link]) -> np.ndarray:
    """Return the output at each vertex, constant along the starting pad and relative to it."""
    by_id = {node.id: node for node in nodes}
    values = {INPUT: np.pi * (np.maximum(np.arange(CELLS), PAD_CELLS + 1) - 100) / 100}
    for id in _sort_node_ids(nodes, links):
        if id != INPUT:
            inputs = (link.weight * values[link.source] for link in links if link.target == id and link.enabled)
            total = np.clip(sum(inputs, np.full(CELLS, by_id[id].bias)), -1e6, 1e6)
            values[id] = ACTIVATIONS[by_id[id].activation](total)
    return values[OUTPUT] - values[OUTPUT][0]
