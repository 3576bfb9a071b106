"""The maze's rules, step by step against MiniGrid, and the batch engine's contract.

The benchmark differs from MiniGrid in two ways, both on an episode's last step:
- The agent does not move onto the goal, so the terminal observation equals the previous one.
- Reaching the goal on the last allowed step is a termination only. MiniGrid also reports a truncation.
"""

import collections

import numpy as np
import pytest
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Goal, Wall
from minigrid.minigrid_env import MiniGridEnv

from environments.core.endings import FINISHED, OUT_OF_TIME, RUNNING
from environments.maze.engine import MazeLanes, replay_actions
from environments.maze.genome import MazeGenome
from environments.maze.layouts import MAX_SIDE, make_room
from environments.point.genome import PointGenome


class ReferenceMaze(MiniGridEnv):
    def __init__(self, genome):
        self.rows = genome.to_dict()["layout"].split()
        super().__init__(
            MissionSpace(lambda: "reach the goal"),
            width=len(self.rows[0]) + 2,
            height=len(self.rows) + 2,
            max_steps=genome.horizon,
            see_through_walls=True,
            agent_view_size=5,
        )

    def _gen_grid(self, width, height):
        self.grid = Grid(width, height)
        self.grid.wall_rect(0, 0, width, height)
        for y, row in enumerate(self.rows, 1):
            for x, character in enumerate(row, 1):
                if character in "#G":
                    self.grid.set(x, y, Wall() if character == "#" else Goal())
                elif character != ".":
                    self.agent_pos, self.agent_dir = (x, y), ">v<^".index(character)


def flatten_observation(observation):
    image = observation["image"].astype(np.float32).ravel() / np.float32(10)
    return np.concatenate([image, np.eye(4, dtype=np.float32)[observation["direction"]]])


def sample_maze(rng):
    width, height = rng.integers((1, 2), rng.choice([4, 7, 16]))
    wall_count, horizon = rng.integers(width * height // 2 + 1), rng.integers(1, 60)
    return MazeGenome(layout=make_room(width, height), wall_count=wall_count, horizon=horizon).sample(rng)


def make_engine(*genomes):
    engine, lanes = MazeLanes(len(genomes)), np.arange(len(genomes))
    engine.reset(lanes, genomes, lanes)
    return engine


def test_random_episodes_match_minigrid():
    rng, lane_count = np.random.default_rng(0), 12
    engine, references, previous_observations = MazeLanes(lane_count), {}, {}
    ending_counts = collections.Counter()
    for _ in range(1000):
        idle_lanes = rng.permutation([lane for lane in range(lane_count) if lane not in references])
        genomes = [sample_maze(rng) for _ in idle_lanes]
        observations = engine.reset(idle_lanes, genomes, idle_lanes)
        for lane, genome, observation in zip(idle_lanes, genomes, observations, strict=True):
            references[lane], previous_observations[lane] = ReferenceMaze(genome), observation
            np.testing.assert_array_equal(observation, flatten_observation(references[lane].reset()[0]), strict=True)

        lanes = rng.permutation(lane_count)[: rng.integers(1, lane_count + 1)]
        actions = rng.choice(7, len(lanes), p=[0.15, 0.15, 0.5, 0.05, 0.05, 0.05, 0.05])
        results = engine.step(lanes, actions)
        assert [result.dtype for result in results] == [np.float32, np.float32, np.int32]
        for lane, action, pose, observation, reward, ending in zip(
            lanes, actions, engine.get_poses(lanes), *results, strict=True
        ):
            reference = references[lane]
            expected_observation, expected_reward, terminated, truncated, _ = reference.step(action)
            assert reward == pytest.approx(expected_reward, abs=2e-7)
            assert ending == (FINISHED if terminated else OUT_OF_TIME if truncated else RUNNING)
            if terminated:
                np.testing.assert_array_equal(observation, previous_observations[lane])
            else:
                np.testing.assert_array_equal(observation, flatten_observation(expected_observation))
                assert tuple(pose + (1, 1, 0)) == (*reference.agent_pos, reference.agent_dir)
            previous_observations[lane] = observation
            ending_counts[ending] += 1
            if ending != RUNNING:
                del references[lane]
    assert min(ending_counts[FINISHED], ending_counts[OUT_OF_TIME]) >= 50


@pytest.mark.parametrize("horizon", [1, 3, 49, 250])
def test_goal_on_last_step_is_a_success(horizon):
    genome = MazeGenome(layout=">G", horizon=horizon)
    engine = make_engine(genome, genome)
    for _ in range(horizon - 1):
        engine.step([0, 1], [6, 6])
    _, rewards, endings = engine.step([0, 1], [2, 6])
    assert rewards.tolist() == pytest.approx([0.1, 0], abs=1e-7)
    assert endings.tolist() == [FINISHED, OUT_OF_TIME]
    assert genome.successes(rewards, endings).tolist() == [True, False]


def test_loading_largest_maze_preserves_running_lanes():
    small_maze, largest_maze = MazeGenome(layout=">..G"), MazeGenome(layout=make_room(MAX_SIDE, MAX_SIDE), horizon=600)
    engine, control_engine = make_engine(small_maze, small_maze), make_engine(small_maze)
    engine.reset([0], [largest_maze], [0])
    for _ in range(3):
        np.testing.assert_equal(engine.step([1], [2]), control_engine.step([0], [2]))
    actions = [2] * (MAX_SIDE - 1) + [1] + [2] * (MAX_SIDE - 1)
    endings = [engine.step([0], [action])[2][0] for action in actions]
    assert endings == [RUNNING] * (len(actions) - 1) + [FINISHED]


@pytest.mark.parametrize(
    ("lanes", "actions", "message"),
    [
        ([0, 3], [2, 2], r"lanes\[1\] = 3"),
        ([0, -1], [2, 2], r"lanes\[1\] = -1"),
        ([0, 0], [2, 2], "distinct"),
        ([0, 1], [2, 7], r"actions\[1\] must be from 0 to 6, got 7"),
        ([0, 1], [2, -1], "got -1"),
        ([0, 1], [2], "equal lengths"),
        ([0, 1], [2.0, 2.5], "actions must be a 1-D integer array"),
        ([True, False], [2, 2], "lanes must be a 1-D integer array"),
        ([0, 2], [2, 2], "lane 2 has no running episode"),
    ],
)
def test_invalid_step_raises_and_changes_no_lane(lanes, actions, message):
    engine = MazeLanes(3)
    engine.reset([0, 1], [MazeGenome()] * 2, [0, 0])
    with pytest.raises(ValueError, match=message):
        engine.step(lanes, actions)
    assert not engine.get_poses([0, 1]).any()


def test_invalid_reset_raises():
    engine = MazeLanes(2)
    with pytest.raises(ValueError, match="equal lengths, got 2, 1 and 2"):
        engine.reset([0, 1], [MazeGenome()], [0, 0])
    with pytest.raises(ValueError, match=r"lanes\[0\] = 2"):
        engine.reset([2], [MazeGenome()], [0])
    with pytest.raises(TypeError, match="got PointGenome"):
        engine.reset([0], [PointGenome()], [0])
    with pytest.raises(ValueError, match="lane 1 has never been reset"):
        engine.get_poses([1])


def test_ended_lane_requires_reset():
    engine = make_engine(MazeGenome(layout=">G"))
    engine.step([0], [2])
    with pytest.raises(ValueError, match="no running episode"):
        engine.step([0], [2])


def test_replay_returns_poses_until_episode_ends():
    poses = replay_actions(MazeGenome(layout=[">.#", "#G."]), [2, 2, 1, 2, 0, 0])
    assert poses.tolist() == [[0, 0, 0], [1, 0, 0], [1, 0, 0], [1, 0, 1], [1, 0, 1]]
