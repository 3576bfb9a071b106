"""Let each agent learn on its own environment."""

from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, ValidationError

from agents.learners.learner import Learner
from agents.rollouts.jobs import Job, call, gather
from environments.core.keys import Key
from environments.core.settings import Count, Steps, merge_settings, normalise_key
from poet.stages.capabilities import UPDATES_PAIR_AGENTS, Capability
from poet.stages.selectors import OldestSelector, Selector, select_hardest
from poet.stages.stage import Stage
from poet.stages.validation import describe_first_error
from poet.state.world import Agent, Pair, World

if TYPE_CHECKING:
    from poet.config.schema import Config

_FIXED_SETTINGS = {"name", "network", "critic_hidden", "critic_activation"}


class Train(Stage):
    name: str = "train"
    provides: ClassVar[tuple[Capability, ...]] = (UPDATES_PAIR_AGENTS,)
    updates: Count = 1
    """The minimum number of learner steps for each pair."""
    env_steps: Steps = 0
    """The minimum number of environment steps for each pair, which gives different learners equal budgets."""
    solved_every: int = Field(1, ge=1)
    """While any pair has not reached its goal, those that have train only once in this many iterations."""
    selection: Selector = OldestSelector()
    """Which pairs may train; by default all. `hardest` and `likeliest` then choose among them."""
    hardest: Count | None = None
    """Only this many of the hardest pairs train; null for all. Transfer can still solve the others."""
    likeliest: int = Field(0, ge=0)
    """With `hardest`, this many of the others train too: those with the best scores, which are nearest to solved."""
    fresh_courses: bool = False
    """Half of the episodes are on new courses from the pair's genes, so that its skill carries over to its children."""
    mastery_settings: dict[str, dict[str, Any]] = {}
    """By learner name, the settings that change while a pair is solved and has yet to be mastered."""
    mastery_every: Count | None = None
    """If set, such pairs train in every this many iterations, and unsolved ones in the others. Mastery then does not
    hold up the search."""

    def __call__(self, world: World, key: Key) -> Job[None]:
        pairs = world.get_active_pairs()
        if world.iteration % self.solved_every:
            pairs = [pair for pair in pairs if not pair.has_reached_goal] or pairs
        if self.mastery_every:
            is_mastery_turn = world.iteration % self.mastery_every == 0
            pairs = [
                pair for pair in pairs if (_is_mastering(pair) if is_mastery_turn else pair.solved is None)
            ] or pairs
        pairs = self.selection.select_pairs(world, pairs, key.child("selection").rng())
        hardest = select_hardest(pairs, self.hardest, lambda pair: pair.difficulty)
        others = sorted((pair for pair in pairs if pair not in hardest), key=lambda pair: -pair.score)
        pairs = hardest + others[: self.likeliest]
        self._release_idle_episodes(world, pairs)
        yield from gather(self._train_pair(world, pair, len(pairs) > 1, key.child(pair.id)) for pair in pairs)
        world.request_scores(pairs)

    def _release_idle_episodes(self, world: World, training_pairs: list[Pair]) -> None:
        """Drop the open episodes of the other agents. They enlarge checkpoints, and would have to be replayed."""
        for agent_id in world.agents.keys() - {pair.agent for pair in training_pairs}:
            agent = world.agents[agent_id]
            if getattr(agent.state, "open_episodes", None):
                world.agents[agent_id] = Agent(agent.learner, agent.learner.release_episodes(agent.state))

    def _train_pair(self, world: World, pair: Pair, has_peers: bool, key: Key) -> Job[None]:
        agent = world.agents[pair.agent]
        learner = self._build_mastery_learner(agent.learner) if _is_mastering(pair) else agent.learner
        genomes = [pair.genome, pair.genome.unseeded()] if self.fresh_courses else [pair.genome]
        arguments = agent.state, genomes, key, self.updates, self.env_steps
        if has_peers and learner.is_self_contained(pair.genome, self.updates, self.env_steps):
            state = yield from call(_train_on_one_rank, learner, *arguments)
        else:
            state = yield from learner.train(*arguments)
        world.agents[pair.agent] = Agent(agent.learner, state)
        world.update(pair, trained=world.iteration)
        if report := agent.learner.report(state):
            world.note(pair, **report)

    def _build_mastery_learner(self, learner: Learner) -> Learner:
        changes = self.mastery_settings.get(learner.name)
        return Learner.model_validate(merge_settings(learner.to_dict(), changes)) if changes else learner

    def check(self, config: "Config") -> None:
        for each in config.learners:
            each.check_training(config.genome, self.updates, self.env_steps)
        for name, changes in self.mastery_settings.items():
            if fixed := _FIXED_SETTINGS.intersection(map(normalise_key, changes)):
                raise ValueError(f"mastery_settings.{name}: {', '.join(sorted(fixed))} cannot change during training.")
            learner = next((each for each in config.learners if each.name == name), None)
            try:
                self._build_mastery_learner(learner or Learner.model_validate(name))
            except ValidationError as error:
                raise ValueError(f"mastery_settings.{name}: {describe_first_error(error)}") from None


def _is_mastering(pair: Pair) -> bool:
    return pair.solved is not None and not pair.has_reached_goal


def _train_on_one_rank(learner: Learner, state: Any, *arguments: Any) -> Job[Any]:
    """Only weights and optimiser state travel to and from this job."""
    return learner.release_episodes((yield from learner.train(state, *arguments)))
