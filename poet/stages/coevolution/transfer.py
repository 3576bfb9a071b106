"""Try every agent on the other pairs' environments, and replace those that it beats."""

from typing import ClassVar

from agents.rollouts.jobs import Job, done, gather
from environments.core.keys import Key
from environments.core.settings import NonNegative
from poet.stages.capabilities import SCORES_PAIRS, UPDATES_PAIR_AGENTS, Capability
from poet.stages.stage import Stage
from poet.state.rounding import round_score
from poet.state.world import Agent, Pair, Transfer, World
from transfer.contest import Contest, Entry


class TransferStage(Stage):
    name: str = "transfer"
    provides: ClassVar[tuple[Capability, ...]] = (UPDATES_PAIR_AGENTS,)
    requires: ClassVar[tuple[Capability, ...]] = (SCORES_PAIRS,)
    contest: Contest = Contest()
    """Direct and proposal (fine-tuned) transfer evaluation."""
    margin: NonNegative = 0.0
    """By how much a donor must beat the incumbent: its latest score, or in a two-stage contest its best of five."""
    to_solved: bool = True
    """Whether solved pairs are targets too."""
    trained_donors_only: bool = False
    """Only agents that the `train` stage has updated since the previous round are donors."""
    restart: bool = True
    """Whether the learner starts afresh from the adopted policy, or keeps its optimiser, critic and replay."""

    def __call__(self, world: World, key: Key) -> Job[None]:
        if len(world.active_ids) < 2:
            return
        targets = [
            pair for pair in world.get_active_pairs() if pair.scores and (self.to_solved or not pair.has_reached_goal)
        ]
        winners = yield from gather(self._run_contest(world, pair, key.child(pair.id)) for pair in targets)
        agents = {pair.id: world.agents[pair.agent] for pair in world.get_active_pairs()}  # As before any replacement.
        for pair, winner in zip(targets, winners, strict=True):
            if not winner:
                continue
            learner, donor = agents[pair.id].learner, agents[winner.donor]
            incumbent_state = None if self.restart else agents[pair.id].state
            adoption_key = key.child(pair.id, "adopt")
            state = self.contest.create_state(winner, pair.genome, learner, donor, incumbent_state, adoption_key)
            self._install_agent(world, pair, winner, Agent(learner, state))
            world.log(
                "transfer",
                pair=pair.id,
                source=winner.donor,
                kind=winner.kind,
                score=round_score(winner.score),
                previous=round_score(pair.score),
                source_learner=donor.learner.name,
                learner=learner.name,
                remapped=world.pairs[winner.donor].genome.layout() != pair.genome.layout(),
            )

    def _is_donor(self, world: World, pair: Pair) -> bool:
        is_updated = pair.trained is not None and pair.trained > world.iteration - self.every
        return is_updated or not self.trained_donors_only

    def _run_contest(self, world: World, target: Pair, key: Key) -> Job[Entry | None]:
        donors = {
            pair.id: world.get_policy(pair)
            for pair in world.get_active_pairs()
            if pair.id != target.id and self._is_donor(world, pair)
        }
        if not donors:
            return done()
        agent = world.agents[target.agent]
        score_threshold = (max(target.scores) if self.contest.two_stage else target.score) + self.margin
        return self.contest.find_winner(target.genome, donors, agent.learner, agent.state, score_threshold, key)

    def _install_agent(self, world: World, pair: Pair, winner: Entry, agent: Agent) -> None:
        world.agents[pair.agent] = agent
        world.request_scores([pair])
        transfer = Transfer(world.iteration, winner.donor, winner.kind, winner.score)
        world.update(pair, scores=(*pair.scores[:-1], winner.score), transfers=(*pair.transfers, transfer))
