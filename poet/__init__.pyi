from .commands.evaluation import evaluate as evaluate
from .commands.exporting import (
    check as check,
    export as export,
    genome as genome,
    load_agent as load_agent,
    save_genome as save_genome,
)
from .commands.planning import plan as plan
from .commands.replay import replay as replay
from .commands.running import resume as resume, run as run
from .config.schema import Config as Config
from .exports import (
    Body as Body,
    Course as Course,
    Cppn as Cppn,
    Difficulty as Difficulty,
    Domain as Domain,
    Ending as Ending,
    EpisodeRecord as EpisodeRecord,
    Episodes as Episodes,
    FactoryGenome as FactoryGenome,
    Genome as Genome,
    Job as Job,
    Key as Key,
    Lanes as Lanes,
    Layout as Layout,
    Learner as Learner,
    Limb as Limb,
    MazeGenome as MazeGenome,
    Network as Network,
    Obstacles as Obstacles,
    Outcomes as Outcomes,
    Policy as Policy,
    RecordedEpisode as RecordedEpisode,
    Renderer as Renderer,
    Rollout as Rollout,
    Scene as Scene,
    Segment as Segment,
    Terrain as Terrain,
    UserError as UserError,
    WalkerGenome as WalkerGenome,
    call as call,
    done as done,
    gather as gather,
    metered as metered,
    play as play,
    play_all as play_all,
    play_rollouts as play_rollouts,
    stored as stored,
)
from .loading.config_layers import load_config as load_config
from .metrics.compare import compare as compare
from .presets import presets as presets
from .sinks.sink import Sink as Sink
from .stages.capabilities import Capability as Capability
from .stages.coevolution.novelty import Novelty as Novelty
from .stages.generalist.level_scores import LevelScore as LevelScore
from .stages.selectors import Selector as Selector
from .stages.stage import Stage as Stage
from .state.world import Agent as Agent, Pair as Pair, World as World
from .storage.checkpoints import status as status
from .storage.snapshots import load_run as load_run
from .viewing.figures import figures as figures
from .viewing.gallery import gallery as gallery

__version__: str
from .sweeps.command import sweep as sweep
