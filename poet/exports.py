"""The public names that the other packages define, so that users import only `poet`."""

from agents.learners.learner import Learner
from agents.learners.recorded_step import EpisodeRecord
from agents.networks.network import Network
from agents.policy import Policy
from agents.rollouts.jobs import Job, call, done, gather, metered, play, play_all, play_rollouts
from agents.rollouts.requests import Episodes, Outcomes
from agents.rollouts.segments import Rollout, Segment
from environments.core.endings import Ending
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.stored import stored
from environments.domain import Domain, Lanes
from environments.genome import Difficulty, Genome, Layout
from environments.gymnasium.factory import FactoryGenome
from environments.maze.genome import MazeGenome
from environments.renderer import RecordedEpisode, Renderer, Scene
from environments.walker.bodies.body import Body, Limb
from environments.walker.genome import WalkerGenome
from environments.walker.terrains.course import Course, Terrain
from environments.walker.terrains.cppn import Cppn
from environments.walker.terrains.obstacles import Obstacles

__all__ = [
    "Body",
    "Course",
    "Cppn",
    "Difficulty",
    "Domain",
    "RecordedEpisode",
    "Renderer",
    "Scene",
    "Ending",
    "EpisodeRecord",
    "Episodes",
    "FactoryGenome",
    "Genome",
    "Job",
    "Key",
    "Lanes",
    "Layout",
    "Learner",
    "Limb",
    "MazeGenome",
    "Network",
    "Obstacles",
    "Outcomes",
    "Policy",
    "Rollout",
    "Segment",
    "Terrain",
    "UserError",
    "WalkerGenome",
    "call",
    "done",
    "gather",
    "metered",
    "play",
    "play_all",
    "play_rollouts",
    "stored",
]
