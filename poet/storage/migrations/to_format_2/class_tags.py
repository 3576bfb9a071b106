"""Format 1 tagged stored types by class name, so users' classes and POET's shared one namespace. Runs first."""

from poet.storage.migrations import Document, find_nodes

_CODEC_TAGS = {"array", "chunk", "component", "dict", "float", "layout", "tuple"}
_BUILT_IN_FIELDS = {
    "Adam": "mean square count",
    "Agent": "learner state",
    "Allocation": "values rollouts",
    "ArchiveScores": "agents scores",
    "Candidate": "genome parent mutation",
    "Centre": "best std generations extra",
    "Critic": "sizes activation weights copies adam",
    "Elites": "best solutions fitness behaviours",
    "EsState": "policy adam moments age",
    "HybridState": "template search learners allocation seen_behaviours imitation_weight generation",
    "Lifetimes": "template learned adam critic history",
    "Moments": "count total squares",
    "MoveValues": "values barren_rounds tally",
    "NoveltyState": "policy best_fitness centres places archive reward_weight stagnation",
    "OffPolicyState": "policy adam target_actor critic target_critic temperature replay feature_weights episode_length",
    "Pair": "id genome parent agent admitted level difficulty novel scores best_score best_policy improved solved "
    "retired transfers notes",
    "Policy": "layout hidden activation head weights mean std log_std",
    "Population": "best members memories",
    "PpoState": "policy adam critic returns updates episode_length",
    "Transfer": "iteration source kind score",
}


def migrate_state(state: Document, config: Document) -> None:
    """A user's class that has a built-in one's name is told apart by its fields."""
    for node in find_nodes(state):
        tag = node["$"]
        if tag not in _CODEC_TAGS and list(node)[1:] != _BUILT_IN_FIELDS.get(tag, "?").split():
            node["$"] = f"user:{tag}"
