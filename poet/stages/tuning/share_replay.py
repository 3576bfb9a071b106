"""One replay buffer for a whole population, as in SEARL and AAC."""

from dataclasses import replace
from typing import TYPE_CHECKING

from agents.learners.experience import Replay, merge_replays, trim_replay
from agents.learners.off_policy.learner import OffPolicy
from agents.rollouts.jobs import Job, done
from environments.core.keys import Key
from poet.stages.stage import Stage
from poet.state.world import Agent, World

if TYPE_CHECKING:
    from poet.config.schema import Config


class ShareReplay(Stage):
    """Each agent receives the transitions that the others have stored. Their rewards follow its own objective."""

    name: str = "share-replay"

    def __call__(self, world: World, key: Key) -> Job[None]:
        shared: Replay = merge_replays([agent.state.replay for agent in world.agents.values()])
        for agent_id, agent in world.agents.items():
            assert isinstance(agent.learner, OffPolicy)
            replay = trim_replay(shared, agent.learner.capacity)
            world.agents[agent_id] = Agent(agent.learner, replace(agent.state, replay=replay))
        return done()

    def check(self, config: "Config") -> None:
        for learner in config.learners:
            if not isinstance(learner, OffPolicy):
                raise ValueError(f"'{learner.name}' has no replay buffer. Use learner.name: td3 or sac.")
        if config.genome.can_change_layout():
            raise ValueError(
                "all agents must have the same channels. For the walker, remove 'body' from genome.evolve."
            )
