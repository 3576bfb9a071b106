"""The whole state of a run: every pair ever admitted, the agents still learning, and the stages' states."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from agents.learners.learner import Learner
from agents.policy import Policy
from environments.core.stored import TAGS_BY_TYPE, stored_as
from environments.genome import Genome
from poet.state.rounding import round_score
from poet.state.score_requests import ScoreRequests

if TYPE_CHECKING:
    from poet.config.schema import Config


@stored_as("Agent")
class Agent:
    learner: Learner
    state: Any

    @property
    def policy(self) -> Policy:
        return self.learner.policy(self.state)


@stored_as("Transfer")
class Transfer:
    iteration: int
    source: int
    """The pair whose agent was adopted."""
    kind: str
    score: float


@stored_as("Pair")
class Pair:
    """A genome, its lineage, and the evaluation history of an agent on it. Times are iterations.

    What a recipe needs beyond this is in its stages' states, by pair id.
    """

    id: int
    genome: Genome
    parent: int | None
    agent: int
    """The agent's id: this pair's own id, or that of the pair whose agent it shares."""
    admitted: int
    level: int
    difficulty: float
    novel: bool = False
    """Whether it was neither too easy nor too hard for all agents before it. ANNECS counts these once solved."""
    scores: tuple[float, ...] = ()
    """The latest evaluation scores, newest last. Training returns are never stored here."""
    best_score: float | None = None
    best_policy: Policy | None = None
    """Once the pair is solved, always a policy that was confirmed to solve it, and likewise once mastered."""
    improved: int = 0
    """When it last made progress: a rise in `best_score` or `best_mean_score`."""
    solved: int | None = None
    retired: int | None = None
    transfers: tuple[Transfer, ...] = ()
    notes: dict[str, Any] = field(default_factory=dict)
    """Figures for display, such as the learner's report. No built-in stage reads them."""
    success_rate: float | None = None
    """The fraction of successes of `best_policy`, on starts that had no part in selecting it. For a pair that keeps no
    best policy, that of the agent at its latest score. None until the `score` stage has measured it."""
    mastered: int | None = None
    needs_mastery: bool = False
    """Whether its goal is to be mastered, and not only solved. `score.mastery_level` decides."""
    solved_test_count: int = 0
    mastered_test_count: int = 0
    """Confirming tests so far. Each needs more evidence than the last."""
    best_mean_score: float | None = None
    """The mean of `scores` when it last rose."""
    stalled_score_count: int = 0
    """Scores since `improved`."""
    trained: int | None = None
    """When the `train` stage last updated its agent."""

    @property
    def has_reached_goal(self) -> bool:
        return (self.mastered if self.needs_mastery else self.solved) is not None

    @property
    def score(self) -> float:
        return self.scores[-1] if self.scores else -float("inf")

    def to_status_row(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "parent": self.parent,
            "environment": self.genome.describe(),
            "level": self.level,
            "score": round_score(self.score) if self.scores else None,
            "solved": self.solved is not None,
            "mastered": self.mastered is not None,
            "success_rate": None if self.success_rate is None else round(self.success_rate, 4),
        }


@dataclass
class World:
    """Stages change the tables, but only ever by replacing entries. So a shallow copy is a snapshot."""

    config: "Config"
    iteration: int = 0
    env_steps: int = 0
    next_id: int = 0
    pairs: dict[int, Pair] = field(default_factory=dict)
    active_ids: list[int] = field(default_factory=list)
    agents: dict[int, Agent] = field(default_factory=dict)
    admitted_count: int = 0
    """Pairs added since the founders, including levels that were later evicted."""
    fault_count: int = 0
    """Episodes that ended in a numerical fault."""
    env_steps_by_stage: dict[str, int] = field(default_factory=dict)
    states: dict[str, Any] = field(default_factory=dict)
    """One stored value of each class, by its tag. Use `get_state` and `set_state`."""
    memory: dict[str, Any] = field(default_factory=dict)
    """Values that users' stages keep. No built-in stage reads or writes them."""
    tally: dict[str, int] = field(default_factory=dict)
    """The number of logged events of each kind, and users' own counters. No built-in stage reads them."""
    events: list[dict[str, Any]] = field(default_factory=list)
    """The events of the current iteration."""

    def start_next_iteration(self) -> "World":
        world = replace(self, iteration=self.iteration + 1, events=[])
        for name, value in vars(world).items():
            if isinstance(value, dict | list):
                setattr(world, name, value.copy())
        return world

    def get_state[T](self, state_class: type[T]) -> T:
        """Return the value of a stored class that was last set, or else `state_class()`."""
        tag = _get_tag(state_class)
        return self.states[tag] if tag in self.states else state_class()

    def set_state(self, state: object) -> None:
        self.states[_get_tag(type(state))] = state

    def pop_state[T](self, state_class: type[T]) -> T:
        """Return what `get_state` does, and reset the state to its default."""
        state = self.get_state(state_class)
        self.states.pop(_get_tag(state_class), None)
        return state

    def get_active_pairs(self) -> list[Pair]:
        return [self.pairs[id] for id in self.active_ids]

    def get_policy(self, pair: Pair) -> Policy:
        """Return an active pair's current policy, or a retired one's best."""
        if pair.best_policy and pair.retired is not None:
            return pair.best_policy
        return self.agents[pair.agent].policy

    def get_best_policy(self, pair: Pair) -> Policy:
        return pair.best_policy or self.get_policy(pair)

    def get_foremost_pair(self) -> Pair:
        """Return the pair that mastered the hardest course of those with that goal.

        Failing that, return the one that solved the hardest course, or else the best scorer.
        """
        solved = [pair for pair in self.pairs.values() if pair.solved is not None]
        mastered = [pair for pair in solved if pair.needs_mastery and pair.mastered is not None]
        if mastered:  # By the measure alone, as `score.mastery_gain` is.
            return max(mastered, key=lambda pair: (pair.difficulty, pair.best_score, -pair.id))
        if solved:
            return max(solved, key=lambda pair: (pair.level, pair.difficulty, pair.best_score, -pair.id))
        return max(self.pairs.values(), key=lambda pair: (pair.best_score is not None, pair.best_score or 0, -pair.id))

    def add(self, genome: Genome, parent: int | None, agent: Agent | int, **details: Any) -> Pair:
        """Admit a genome, with a new agent of its own or the id of one to share."""
        id, self.next_id = self.next_id, self.next_id + 1
        if isinstance(agent, Agent):
            self.agents[id], agent = agent, id
        level, difficulty = genome.difficulty()
        pair = Pair(id, genome, parent, agent, self.iteration, level, difficulty, improved=self.iteration, **details)
        self.pairs[id] = pair
        self.active_ids.append(id)
        return pair

    def update(self, pair: Pair, **changes: Any) -> Pair:
        self.pairs[pair.id] = replace(self.pairs[pair.id], **changes)
        return self.pairs[pair.id]

    def note(self, pair: Pair, **notes: Any) -> Pair:
        return self.update(pair, notes={**self.pairs[pair.id].notes, **notes})

    def retire(self, pair: Pair) -> None:
        """Move a pair to the archive. Its best policy is kept, and its learner's state is not."""
        self.update(pair, retired=self.iteration, best_policy=self.get_best_policy(self.pairs[pair.id]))
        self.active_ids.remove(pair.id)
        if all(other.agent != pair.agent for other in self.get_active_pairs()):
            del self.agents[pair.agent]
        self.log("retired", pair=pair.id)

    def request_scores(self, pairs: Iterable[Pair]) -> None:
        """Report that the agents of `pairs` changed. Once any stage reports, `score` skips the other agents."""
        pair_ids = {*(self.get_state(ScoreRequests).pair_ids or ()), *(pair.id for pair in pairs)}
        self.set_state(ScoreRequests(tuple(sorted(pair_ids))))

    def delete_pair(self, pair_id: int) -> None:
        """Remove a pair that shares another's agent, without archiving it."""
        del self.pairs[pair_id]
        self.active_ids.remove(pair_id)

    def count(self, kind: str, amount: int = 1) -> None:
        self.tally[kind] = self.tally.get(kind, 0) + amount

    def log(self, event: str, **details: Any) -> None:
        self.count(event)
        self.events.append({"iteration": self.iteration, "env_steps": self.env_steps, "event": event, **details})

    def log_admission(self, pair: Pair, **details: Any) -> None:
        self.admitted_count += 1
        self.log("admitted", pair=pair.id, parent=pair.parent, **details)

    def get_pair_metrics(self, pair: Pair) -> dict[str, float]:
        """Return the numeric notes of `pair` and the stages' figures for it, by label."""
        metrics = {label: value for label, value in pair.notes.items() if isinstance(value, int | float)}
        for stage in self.config.stages.values():
            metrics |= stage.get_pair_metrics(self, pair)
        return metrics

    def get_report(self) -> list[dict[str, Any]]:
        """Return the status table: the rows of the first stage that has any."""
        return next(filter(None, (stage.get_report(self) for stage in self.config.stages.values())), [])

    def get_status_summary(self) -> dict[str, Any]:
        """Return `get_summary` with the mastery counts, whose history is in the events."""
        levels = [pair.level for pair in self.pairs.values() if pair.mastered is not None]
        return {**self.get_summary(), "mastered": len(levels), "hardest_mastered": max(levels, default=0)}

    def get_summary(self) -> dict[str, Any]:
        """Return the run's totals, which are the columns of metrics.csv."""
        scores = [pair.score for pair in self.get_active_pairs() if pair.scores]
        solved = [pair for pair in self.pairs.values() if pair.solved is not None]
        return {
            "iteration": self.iteration,
            "env_steps": self.env_steps,
            "active": len(self.active_ids),
            "admitted": self.admitted_count,
            "solved": len(solved),
            "transfers": sum(len(pair.transfers) for pair in self.pairs.values()),
            "annecs": sum(pair.novel for pair in solved),
            "hardest_solved": max((pair.level for pair in solved), default=0),
            "faults": self.fault_count,
            "best_score": round_score(max(scores)) if scores else None,
            "mean_score": round_score(sum(scores) / len(scores)) if scores else None,
        }


def _get_tag(state_class: type) -> str:
    if state_class not in TAGS_BY_TYPE:
        raise TypeError(f"{state_class.__name__} cannot be a stage's state. Mark the class with @poet.stored.")
    return TAGS_BY_TYPE[state_class]
