"""The named mazes and suites. The eight fixed layouts are from minimax (Apache-2.0); see NOTICE."""

from environments.maze.genome import MazeGenome

_LAYOUTS = {
    "maze-sixteen-rooms": """
        ...#..#..#...
        .>.......#...
        ...#..#......
        #.###.##.###.
        ...#.........
        ......#..#...
        ##.#.##.###.#
        ...#.....#...
        ...#..#......
        .####.##.#.##
        ...#..#..#...
        ......#....G.
        ...#.....#...
    """,
    "maze-sixteen-rooms-2": """
        ...#.....#...
        .>....#..#...
        ...#..#..#...
        ####.##.###.#
        ...#..#......
        ......#..#...
        #.#####.#####
        ...#..#..#...
        ...#.........
        ##.##.##.####
        ...#..#..#...
        ......#....G.
        ...#..#..#...
    """,
    "maze-labyrinth": """
        .............
        .###########.
        .#.........#.
        .#.#######.#.
        .#.#.....#.#.
        .#.#.###.#.#.
        .#.#.#G#.#.#.
        .#.#.#.#.#.#.
        .#...#...#.#.
        .#########.#.
        .....#.....#.
        ####.#.#####.
        >....#.......
    """,
    "maze-labyrinth-flipped": """
        .............
        .###########.
        .#.........#.
        .#.#######.#.
        .#.#.....#.#.
        .#.#.###.#.#.
        .#.#.#G#.#.#.
        .#.#.#.#.#.#.
        .#.#...#...#.
        .#.#########.
        .#.....#.....
        .#####.#.####
        .......#....<
    """,
    "maze-labyrinth-2": """
        >#...........
        .#.#########.
        .#.#.......#.
        .#.#.#####.#.
        .#.#.#...#.#.
        ...#.#.#.#.#.
        ####.#G#.#.#.
        ...#.###.#.#.
        .#.#.....#.#.
        .#.#######.#.
        .#.........#.
        .###########.
        .............
    """,
    "maze-standard": """
        .....#>...#..
        .###.####.##.
        .#...........
        .########.###
        ........#....
        ######.#####.
        ....#..#.....
        .##...##.####
        ..#.#..#...#.
        #.#.##.###.#.
        #.#..#...#...
        #.##.###.###.
        ...#..G#.#...
    """,
    "maze-standard-2": """
        ...#.#....#..
        .#.#.####...#
        .#........#..
        .########.###
        ...#..#.#.#.G
        ##.#.##.#.#..
        >#.#....#.##.
        .#.##.###..#.
        .#..#..###.#.
        .##.##.#.#.#.
        .#...#.#.#.#.
        .#.#.#.#.#.#.
        ...#...#.....
    """,
    "maze-standard-3": """
        ...>#.#......
        .####.#.####.
        .#....#.#....
        ...####.#.#.#
        ##.#....#.#..
        ...#.##.#.##.
        .#.#.#..#..#G
        .#.#.#.###.##
        .#...#.#.#...
        .###.#.#.###.
        .#...#.#...#.
        .#.###.#.#.#.
        .#...#...#...
    """,
}


def _create_family(kind: str, side: int, horizon: int, wall_count: int = 60, **settings: object) -> MazeGenome:
    family = {"kind": kind, "side": side, **settings}
    return MazeGenome.model_validate({"family": family, "horizon": horizon, "wall_count": wall_count})


_FIXED_COURSES = {name: MazeGenome.model_validate({"layout": text, "horizon": 250}) for name, text in _LAYOUTS.items()}
_DCD_COURSES = {
    **{
        f"{name}-450": genome.replace(horizon=450)
        for name, genome in _FIXED_COURSES.items()
        if name != "maze-labyrinth-flipped"
    },
    "maze-small-corridor": _create_family("corridor", 13, 450),
    "maze-large-corridor": _create_family("corridor", 19, 882),
    "maze-four-rooms": _create_family("four-rooms", 17, 250),
    "maze-crossing": _create_family("crossing", 9, 484),
    "maze-perfect-medium": _create_family("perfect", 19, 882),
}
_WORST_CASE_COURSES = {"maze-worst-1-percent": _create_family("random", 13, 250, worst_case={})}
_VALIDATION_COURSES = {
    "maze-random-long": _create_family("random", 13, 250, min_path=24),
    "maze-random-dense": _create_family("random", 13, 250, wall_count=95, min_path=28),
    "maze-random-large": _create_family("random", 17, 250, wall_count=155, min_path=36),
    "maze-winding": _create_family("winding", 13, 250, min_path=60),
    "maze-lines": _create_family("lines", 13, 250, wall_count=0, min_path=50),
}
_SUITE_COURSES = {
    "maze-suite": _FIXED_COURSES,
    "maze-dcd": _DCD_COURSES,
    "maze-worst-case": _WORST_CASE_COURSES,
    "maze-validation": _VALIDATION_COURSES,
}

COURSES = {name: genome for courses in _SUITE_COURSES.values() for name, genome in courses.items()}
SUITES = {name: tuple(courses) for name, courses in _SUITE_COURSES.items()}
"""The first is the default of `held_out`."""
