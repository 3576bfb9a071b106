"""A team of learners on one task. Its policy is that of its best member."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from agents.learners.composition import check_nested_learner
from agents.learners.experience import Experience, Replay, build_replay_chunks, record_experience, trim_replay
from agents.learners.learner import Learner
from agents.learners.off_policy.learner import OffPolicy, OffPolicyState
from agents.learners.off_policy.mechanisms import PeerLoss
from agents.learners.off_policy.td3 import Td3
from agents.learners.teams.mechanisms import Attraction, EliteReplay, Handover, Repulsion
from agents.networks.mlp import Mlp
from agents.networks.network import Network
from agents.policy import Policy
from agents.rollouts.jobs import Job, done, gather, play_all
from agents.rollouts.requests import Episodes
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.settings import Count, make_validation_error
from environments.core.stored import stored_as
from environments.genome import Genome


@stored_as("TeamState")
class TeamState:
    members: tuple[Any, ...]
    scores: np.ndarray
    """Of each member's policy, after the last update."""
    outcome_counts: np.ndarray
    """For `Repulsion.select_arm`."""
    attraction: float = 1.0
    elite_replay: Replay = ()
    updates: int = 0
    """Since `init` or `adopt`."""


class Team(Learner):
    """In one update, every member takes one step. Those with a replay buffer receive all members' transitions."""

    name: str = "team"
    network: Network = Mlp(hidden=(64, 64), activation="relu")
    learners: tuple[Learner, ...] = Field((Td3(),), min_length=1, max_length=16)
    """They use the team's `network` and `shaping`."""
    copies: int = Field(4, ge=1, le=16)
    """Of each of `learners`."""
    episodes: Count = 2
    """To score each member after an update."""
    attraction: Attraction | None = None
    repulsion: Repulsion | None = None
    handover: Handover | None = None
    elite_replay: EliteReplay | None = None

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        for member in self.learners:
            check_nested_learner(self, member, "learners")
            if isinstance(member, OffPolicy) and member.lanes:
                raise make_validation_error("learners", "lanes must be null, as td3 and sac share whole episodes.")
        if len(self.learners) * self.copies < 2:
            raise make_validation_error("copies", "a team needs at least two members, got one.")
        if not any(isinstance(member, OffPolicy) for member in self.learners):
            for name in ("attraction", "repulsion", "elite_replay"):
                if getattr(self, name):
                    raise make_validation_error(name, "requires a td3 or sac in learners.")
        return self

    def build_members(self) -> list[Learner]:
        return [member.model_copy(update={"shaping": self.shaping}) for member in self.learners] * self.copies

    def check(self, genome: Genome) -> None:
        for member in self.learners:
            member.check(genome)

    def check_network(self, network: Network) -> None:
        if not network.is_differentiable:
            raise UserError(f"'{self.name}' needs gradients, which a '{network.name}' network lacks.")
        for member in self.learners:
            member.check_network(network)

    def init(self, policy: Policy, key: Key) -> TeamState:
        members = tuple(member.init(policy, key.child(index)) for index, member in enumerate(self.build_members()))
        return TeamState(members, np.zeros(len(members)), np.zeros((0, 2), int))

    def adopt(self, state: TeamState, policy: Policy, key: Key) -> TeamState:
        entries = enumerate(zip(self.build_members(), state.members, strict=True))
        members = tuple(member.adopt(member_state, policy, key.child(i)) for i, (member, member_state) in entries)
        return replace(state, members=members, scores=np.zeros(len(members)), updates=0)

    def policy(self, state: TeamState) -> Policy:
        return self._get_policies(state)[state.scores.argmax()]

    def _get_policies(self, state: TeamState) -> list[Policy]:
        return [member.policy(each) for member, each in zip(self.build_members(), state.members, strict=True)]

    def report(self, state: TeamState) -> dict[str, float]:
        return {f"member {index} score": round(score, 1) for index, score in enumerate(state.scores.tolist())}

    def step(self, state: TeamState, genomes: Sequence[Genome], key: Key) -> Job[TeamState]:
        if not state.updates:
            policy = yield from self.shaping.calibrate_normaliser(
                self.policy(state), genomes[0], key.child("calibrate")
            )
            state = self.adopt(state, policy, key)
        members = self.build_members()
        played = yield from gather(
            _play_member(member, member_state, genomes, key.child("play", index))
            for index, (member, member_state) in enumerate(zip(members, state.members, strict=True))
        )
        state = self._share_experience(replace(state, members=tuple(each for each, _ in played)), played, genomes[0])

        arm_count, arm = len(self.repulsion.weights) if self.repulsion else 0, 0
        outcome_counts = (
            state.outcome_counts.copy() if len(state.outcome_counts) == arm_count else np.zeros((arm_count, 2), int)
        )
        if self.repulsion:
            arm = self.repulsion.select_arm(outcome_counts, key.child("arm"))
        state = yield from self._update_members(state, arm, key)
        scores = yield from self._score_members(state, genomes[key.value % len(genomes)], key.child("score"))
        if self.repulsion and state.updates:
            outcome_counts[arm, int(scores.max() > state.scores.max())] += 1
        state = replace(state, scores=scores, outcome_counts=outcome_counts, updates=state.updates + 1)
        return self._hand_over_policies(state, key.child("handover"))

    def _share_experience(self, state: TeamState, played: list[tuple[Any, Experience]], genome: Genome) -> TeamState:
        """A member's updates are in proportion to its own steps, and not to those that it receives."""
        members, states, elite_replay = self.build_members(), list(state.members), state.elite_replay
        chunks = [
            build_replay_chunks([trajectory for trajectory, _ in episodes], self.shaping) for _, episodes in played
        ]
        for index, member in enumerate(members):
            if isinstance(member, OffPolicy):
                own = member.append_to_replay_buffer(states[index], chunks[index], genome)
                shared = member.append_to_replay_buffer(states[index], sum(chunks, ()), genome)
                states[index] = replace(shared, pending_steps=own.pending_steps)
            elif self.elite_replay and state.updates:
                returns = [self.shaping.compute_rewards(*episode).sum() for episode in played[index][1]]
                elites = [
                    each
                    for (each, _), value in zip(played[index][1], returns, strict=True)
                    if value > state.scores.min()
                ]
                elite_replay = trim_replay(
                    elite_replay + build_replay_chunks(elites, self.shaping), self.elite_replay.capacity
                )
        return replace(state, members=tuple(states), elite_replay=elite_replay)

    def _update_members(self, state: TeamState, arm: int, key: Key) -> Job[TeamState]:
        members, policies, leader = self.build_members(), self._get_policies(state), int(state.scores.argmax())
        followers = [i for i, member in enumerate(members) if isinstance(member, OffPolicy) and i != leader]

        def update_member(index: int) -> Job[Any]:
            if not isinstance(member := members[index], OffPolicy):
                return done(state.members[index])
            peers = PeerLoss(policies[leader], state.attraction) if self.attraction and index in followers else None
            if self.repulsion:
                others = (*policies[:index], *policies[index + 1 :])
                weight, length_scale = self.repulsion.weights[arm], self.repulsion.length_scale
                peers = replace(peers or PeerLoss(), peers=others, repulsion=weight, length_scale=length_scale)
            return self._update_off_policy(member, state.members[index], state.elite_replay, peers, key.child(index))

        state = replace(state, members=tuple((yield from gather(map(update_member, range(len(members)))))))
        followers = [i for i in followers if not np.array_equal(state.members[i].policy.weights, policies[i].weights)]
        if not (self.attraction and followers):
            return state
        before, after = [policies[i] for i in followers], [state.members[i].policy for i in followers]
        arguments = policies[leader], before, after, state.members[followers[0]].replay, key.child("attraction")
        return replace(state, attraction=self.attraction.adapt_weight(state.attraction, *arguments))

    def _update_off_policy(
        self, member: OffPolicy, state: OffPolicyState, elite_replay: Replay, peers: PeerLoss | None, key: Key
    ) -> Job[OffPolicyState]:
        if self.elite_replay and elite_replay:
            elite_steps = round(self.elite_replay.share * state.pending_steps)
            elite_state = replace(state, replay=elite_replay, pending_steps=elite_steps)
            elite_state = yield from member.run_pending_updates(elite_state, key.child("elite"), peers=peers)
            state = replace(elite_state, replay=state.replay, pending_steps=state.pending_steps - elite_steps)
        return (yield from member.run_pending_updates(state, key, peers=peers))

    def _score_members(self, state: TeamState, genome: Genome, key: Key) -> Job[np.ndarray]:
        seeds, limits = key.seeds(self.episodes), self.shaping.get_episode_limits()
        results = yield from play_all(Episodes(genome, policy, seeds, **limits) for policy in self._get_policies(state))
        return np.array([self.shaping.fitness(outcomes, genome).mean() for outcomes in results])

    def _hand_over_policies(self, state: TeamState, key: Key) -> TeamState:
        policies, states, scores = self._get_policies(state), list(state.members), state.scores.copy()
        for index, member in enumerate(self.build_members()):
            if self.handover and (donor := self.handover.select_donor(state.scores, index)) is not None:
                states[index] = member.adopt(states[index], policies[donor], key.child(index))
                scores[index] = state.scores[donor]
        return replace(state, members=tuple(states), scores=scores)


def _play_member(member: Learner, state: Any, genomes: Sequence[Genome], key: Key) -> Job[tuple[Any, Experience]]:
    """An off-policy member only collects episodes here. Any other takes its whole step."""
    if not isinstance(member, OffPolicy):
        return (yield from record_experience(member.step(state, genomes, key)))
    episodes = yield from member.collect_episodes(state, member.repeat_genomes(state, genomes), key)
    lengths = [len(trajectory.actions) for trajectory, _ in episodes]
    return replace(state, episode_length=float(np.mean(lengths)) if lengths else 0.0), episodes
