"""Maze files, the generator, the edits and the held-out suite."""

import collections
import pickle

import numpy as np
import pytest
from scipy import sparse, stats

from environments.core.errors import UserError
from environments.genome import Genome
from environments.maze.genome import MazeGenome
from environments.maze.layouts import MAX_SIDE, find_goal, find_start, make_room
from environments.maze.suite import COURSES, SUITES
from poet.config.genome_files import read_genome
from poet.outputs.files import write_genome


@pytest.fixture
def read_maze(tmp_path):
    def read_text(text):
        path = tmp_path / "maze.yaml"
        path.write_bytes(f"name: maze\n{text}".encode())
        return read_genome(path)

    return read_text


def get_cells(genome):
    return np.array([list(row) for row in genome.layout_text.split()])


def compute_reference_path(genome):
    cells = get_cells(genome)
    coordinates, characters = np.argwhere(cells != "#"), cells[cells != "#"]
    adjacency = np.abs(coordinates[:, None] - coordinates).sum(axis=2) == 1
    distances = sparse.csgraph.shortest_path(sparse.csr_array(adjacency), indices=np.argmax(characters == "G"))
    distance = distances[np.isin(characters, list(">v<^"))].item()
    return None if np.isinf(distance) else distance


@pytest.mark.parametrize(
    "text",
    [
        "layout: |\n  #>.\n  .#G\n",
        "layout: |\r\n  #>.\r\n  .#G\r\n",
        "layout: |-\n\n  #>.  \n  .#G\t\n\n\n",
        'Layout: ["#>.", ".#G"]',
        'layout: ["", "#>. ", ".#G\\r\\n", ""]',
        'layout: "\\r\\n#>.\\r\\n  .#G"',
    ],
)
def test_equivalent_files_give_equal_genomes(read_maze, text):
    genome, expected = read_maze(text), MazeGenome(layout="#>.\n.#G\n")
    assert genome == expected and hash(genome) == hash(expected)
    assert genome.to_dict()["layout"] == "#>.\n.#G\n" and genome.size == (3, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("|\n  >..\n  ..\n  ..G", "row 2, column 3: the row has 2 cells, but row 1 has 3"),
        ("|\n  >...\n  ...\n  ..G", "row 1, column 4: the row has 4 cells, but row 2 has 3"),
        ("|\n  >..\n\n  ..G", "row 2, column 1: the row has 0 cells"),
        ("|\n  >..\n  ...", "no goal in rows 1 to 2, columns 1 to 3"),
        ("|\n  G..\n  ...", "no agent in rows 1 to 2, columns 1 to 3"),
        ("|\n  >G.\n  ..G", "row 2, column 3: second goal; the first is at row 1, column 2"),
        ("|\n  .>.\n  ^.G", "row 2, column 1: second agent; the first is at row 1, column 2"),
        ("|\n  >..\n  .éG", "row 2, column 2: unknown character 'é'"),
        (">\n  >..\n  ..G", r"row 1, column 4: unknown character ' '.*layout: \|"),
        ("\n  - .>.\n  - #.G", "row 2: expected a string, got None. Quote each row"),
        ("''", "empty"),
        ("7", "expected a block of text"),
        (f"'>{'.' * MAX_SIDE}G'", f"must be <= {MAX_SIDE}"),
    ],
)
def test_invalid_layout_error_gives_position(read_maze, text, message):
    with pytest.raises(UserError, match=rf"line \d+: layout: .*{message}"):
        read_maze(f"layout: {text}\n")


@pytest.mark.parametrize("key", ["layot", "layout_text"])
def test_unknown_key_suggests_layout(read_maze, key):
    with pytest.raises(UserError, match="Did you mean 'layout'"):
        read_maze(f"{key}: '>G'")


def test_genome_round_trips(tmp_path):
    rng = np.random.default_rng(0)
    genome = MazeGenome(layout=make_room(101, 40), horizon=900, edit_count=20).sample(rng).mutate(rng)
    write_genome(genome, tmp_path / "maze.yaml")
    copies = [read_genome(tmp_path / "maze.yaml"), Genome.model_validate(genome.to_dict()), genome.replace()]
    assert {*copies, pickle.loads(pickle.dumps(genome))} == {genome}
    assert (genome.size, genome.horizon, genome.edit_count) == ((101, 40), 900, 20)
    assert genome.replace(layout=">G").size == (2, 1)
    assert genome.replace(edit_count=1).identity() == genome.identity() != genome.replace(horizon=5).identity()


def test_generator_statistics():
    rng, room = np.random.default_rng(0), MazeGenome()
    genomes = [room.sample(rng) for _ in range(4000)]
    cells = np.array([get_cells(genome) for genome in genomes]).reshape(-1, 169)
    wall_counts = (cells == "#").sum(axis=1)
    assert wall_counts.mean() == pytest.approx(169 * (1 - (168 / 169) ** 60), abs=4 * stats.sem(wall_counts))
    agents = np.array([cells == character for character in ">v<^"])
    assert (agents.sum(axis=(0, 2)) == 1).all() and ((cells == "G").sum(axis=1) == 1).all()
    for counts in (agents.sum(axis=(0, 1)), agents.sum(axis=(1, 2)), (cells == "G").sum(0), (cells == "#").sum(0)):
        assert stats.chisquare(counts).pvalue > 1e-3


def test_sample_easy_is_an_empty_room_of_equal_size():
    rng, parent = np.random.default_rng(0), MazeGenome(layout=[">#..#", "..#.G"])
    rooms = [parent.sample_easy(rng) for _ in range(50)]
    assert {(room.size, room.genes()["walls"]) for room in rooms} == {((5, 2), 0)}
    assert len(set(rooms)) > 40


@pytest.mark.parametrize("size", [(2, 1), (1, 2), (1, 3), (3, 3), (9, 2)])
def test_generator_and_edits_stay_valid_when_walls_fill_the_maze(size):
    rng, room = np.random.default_rng(0), MazeGenome(layout=make_room(*size), wall_count=200)
    for _ in range(20):
        parent = room.sample(rng)
        lengthened = parent.replace(mutation="lengthen").mutate(rng)
        for genome in (
            parent,
            parent.mutate(rng),
            lengthened,
            *(operator(rng) for operator in parent.operators().values()),
        ):
            assert genome == MazeGenome(**genome.to_dict()) and genome.size == size


def test_edit_kinds_are_equally_likely_and_cells_uniform():
    rng, parent = np.random.default_rng(0), MazeGenome(layout=["#>..", ".#G."], edit_count=1)
    kind_counts, flip_counts, goal_counts = (collections.Counter() for _ in range(3))
    for _ in range(3000):
        child = parent.mutate(rng)
        changed_cells = np.flatnonzero(get_cells(child) != get_cells(parent)).tolist()
        kind_counts[len(changed_cells)] += 1
        if len(changed_cells) == 1:
            flip_counts[changed_cells[0]] += 1
        elif changed_cells:
            goal_counts[find_goal(child.layout_text)] += 1
    assert set(kind_counts) == {0, 1, 2} and set(flip_counts) == {0, 2, 3, 4, 5, 7}
    assert set(goal_counts) == {(2, 0), (3, 0), (0, 1), (3, 1)}
    for counts in (kind_counts, flip_counts, goal_counts):
        assert stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_edit_count_scales_mutation():
    rng, room = np.random.default_rng(0), MazeGenome(layout=make_room(101, 101), edit_count=30)
    assert np.mean([room.mutate(rng).genes()["walls"] for _ in range(100)]) == pytest.approx(10, abs=1)
    assert room.operators()["flip_walls"](rng).genes()["walls"] in (28, 30)
    assert find_goal(room.operators()["move_goal"](rng).layout_text) != find_goal(room.layout_text)


@pytest.mark.parametrize("size", [(13, 13), (20, 4), (3, 17)])
def test_lengthening_mutation_never_shortens_the_path(size):
    rng = np.random.default_rng(0)
    lineage = [MazeGenome(layout=make_room(*size), mutation="lengthen", edit_count=40)]
    for _ in range(40):
        lineage.append(lineage[-1].mutate(rng))
    path_lengths = [compute_reference_path(genome) for genome in lineage]
    assert path_lengths == sorted(path_lengths) and path_lengths[-1] > 1.2 * path_lengths[0]


def test_lengthening_mutation_swaps_the_ends_and_draws_a_heading():
    rng, parent = np.random.default_rng(0), MazeGenome(layout=">..G", mutation="lengthen", edit_count=50)
    expected = {f"{agent}..G\n"[::step].strip() for agent in ">v<^" for step in (1, -1)}
    assert {parent.mutate(rng).layout_text.strip() for _ in range(100)} == expected


def test_shortest_path_matches_scipy():
    rng = np.random.default_rng(0)
    genomes = [MazeGenome(layout=make_room(*rng.integers(2, 14, 2)), wall_count=30).sample(rng) for _ in range(150)]
    expected_paths = [compute_reference_path(genome) for genome in genomes]
    assert [genome.compute_shortest_path() for genome in genomes] == expected_paths
    assert 10 < expected_paths.count(None) < 140


def test_difficulty_increases_with_shortest_path():
    corridors = [MazeGenome(layout=make_room(move_count + 1, 1)) for move_count in (1, 19, 20, 40, 60)]
    assert [genome.difficulty() for genome in corridors] == [(0, 1), (0, 19), (1, 20), (2, 40), (3, 60)]
    unsolvable = MazeGenome(layout=">#.G")
    assert unsolvable.difficulty() == (0, 0) and unsolvable.genes() == {"walls": 1, "shortest_path": 0}
    assert unsolvable.parameters().tolist() == [1 / 4, 0, 3 / 5]


def test_suite_is_solvable_under_its_protocol():
    assert len({COURSES[name] for name in SUITES["maze-suite"]}) == 8
    for name in SUITES["maze-suite"]:
        genome = COURSES[name]
        assert (genome.size, genome.horizon) == ((13, 13), 250)
        assert find_start(genome.layout_text)[2] == (2 if name == "maze-labyrinth-flipped" else 0)
        assert 2 * compute_reference_path(genome) + 1 <= genome.horizon  # At most one turn per move, after the first.


@pytest.mark.parametrize(
    ("text", "line_number"),
    [
        ("|\n  >..\n  ..\n  ..G", 4),
        ("|- # Comment\r\n\r\n  >..\r\n  ..G\r\n  .^.", 6),
        ("|\n  >..\n  ...", 2),
        ("\n  - '>..'\n  # Comment\n  - '.xG'", 5),
    ],
    ids=["ragged", "two agents", "no goal", "list"],
)
def test_invalid_layout_error_gives_file_line(read_maze, text, line_number):
    with pytest.raises(UserError, match=f"line {line_number}: layout: "):
        read_maze(f"layout: {text}\n")


def test_solvable_only_rejects_unreachable_goals_in_samples_and_mutants():
    def count_unsolvable(solvable_only):
        genome, rng = MazeGenome(solvable_only=solvable_only, edit_count=20), np.random.default_rng(0)
        samples = [genome.sample(rng) for _ in range(200)]
        return [
            sum(each.compute_shortest_path() is None for each in group)
            for group in (samples, [sample.mutate(rng) for sample in samples])
        ]

    assert count_unsolvable(True) == [0, 0]
    assert min(count_unsolvable(False)) > 10
