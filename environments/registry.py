"""Where the built-in domains are defined. The generic layers reach them only through these names."""

DOMAIN_MODULES = {
    "walker": "environments.walker.domain",
    "maze": "environments.maze.domain",
    "gymnasium": "environments.gymnasium.domain",
}
GENOME_MODULES = (
    "environments.walker.genome",
    "environments.maze.genome",
    "environments.gymnasium.factory",
    "environments.point.genome",
)
DEFAULT_GENOME = "walker"
DEFAULT_DOMAIN = "gymnasium"
"""The domain of a genome class that names none."""
WEIGHT_LIST_COURSE = "basic"
"""The course of an agent file that is a bare list of weights."""
