"""The maze's constants: layout characters, headings, actions and the observation encoding."""

FLOOR, WALL, GOAL = b".#G"
"""The layout's characters, as byte values."""
AGENT_CHARACTERS = ">v<^"
"""The agent's character, indexed by heading."""

HEADINGS = ("east", "south", "west", "north")
HEADING_VECTORS = ((1, 0), (0, 1), (-1, 0), (0, -1))
"""The (x, y) displacement of a forward move, indexed by heading. The y axis points down."""

ACTIONS = ("left", "right", "forward", "pickup", "drop", "toggle", "done")
"""MiniGrid's actions. The last four are no-ops that consume a step."""
TURN_LEFT, TURN_RIGHT, MOVE_FORWARD = range(3)
ACTION_COUNT = len(ACTIONS)

TIME_PENALTY = 0.9
"""Reaching the goal on step t pays 1 - TIME_PENALTY * t / horizon."""

VIEW_SIZE = 5
VIEW_DEPTH = VIEW_SIZE - 1
"""The number of visible cells ahead of the agent."""
VIEW_HALF_WIDTH = VIEW_SIZE // 2
"""The number of visible cells on each side of the agent."""

CELL_CHANNELS = ("object", "colour", "state")
CELL_ENCODINGS = {FLOOR: (0.1, 0.0, 0.0), WALL: (0.2, 0.5, 0.0), GOAL: (0.8, 0.1, 0.0)}
"""MiniGrid's cell encoding, divided by 10."""

OBSERVATION_CHANNELS = (
    *(
        f"view {column} {row} {channel}"
        for column in range(VIEW_SIZE)
        for row in range(VIEW_SIZE)
        for channel in CELL_CHANNELS
    ),
    *(f"heading {heading}" for heading in HEADINGS),
)
"""The flattened (column, row, channel) view, then the one-hot heading. The agent is at column 2, row 4."""
OBSERVATION_SIZE = len(OBSERVATION_CHANNELS)
HEADING_OFFSET = OBSERVATION_SIZE - len(HEADINGS)
"""The index of the first heading channel."""
