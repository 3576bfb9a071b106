"""Find the changed settings that cannot take effect on a population that already exists."""

from collections.abc import Iterator

from pydantic import ValidationError

from agents.learners.es.learner import Es
from agents.learners.learner import Learner
from agents.policy import Policy
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.genome import Genome
from poet.config.differences import KeyPath, copy_setting, find_changed_paths
from poet.config.schema import Config
from poet.stages.capabilities import FOUNDS_POPULATION, TRAINS_FIRST_AGENT
from poet.stages.derl.body_search import BodySearch
from poet.stages.derl.breed import Breed
from poet.stages.derl.codesign import Codesign
from poet.stages.evolve_loss import EvolveLoss
from poet.stages.generalist.curate import Curate
from poet.stages.generalist.scout import Scout
from poet.stages.generalist.widen import Widen
from poet.stages.stage import Stage
from poet.state.level_buffer import LevelBuffer
from poet.state.world import World
from poet.storage.codec import Encoder

type Violation = tuple[KeyPath, str]
"""A setting, and why it cannot change."""

_MAX_VIOLATIONS_SHOWN = 8
_FIRST_UPDATE_PATHS = (("behaviour",), ("search", "size"))
"""Learner settings that shape state which is created in the first update, and not by `init`."""
_NORMALISER_PATHS = (("shaping", "normalise"), ("shaping", "least_std"))


def check_fork_config(world: World, config: Config) -> None:
    """Raise a `UserError` that names each setting of `config` which cannot apply to `world`."""
    violations = [
        *_find_genome_violations(world.config, config),
        *_find_stage_violations(world, config),
        *_find_learner_violations(world, config),
    ]
    if violations:
        lines = [f"{'.'.join(path)} cannot change in a fork: {reason}." for path, reason in violations]
        raise UserError("\n".join([*lines[:_MAX_VIOLATIONS_SHOWN], "Keep the origin's value, or start a new run."]))


def _find_genome_violations(old: Config, new: Config) -> Iterator[Violation]:
    for path in find_changed_paths(old.genome.to_dict(), new.genome.to_dict()):
        if path == ("name",) or old.genome.layout() != new.genome.layout():
            yield ("genome", *path), "the agents were made for the origin's kind of environment"
        elif not any(_reads_genome_field(stage, path[0]) for stage in new.stages.values()):
            yield ("genome", *path), "each pair has its own genome, and no stage reads the config's again"


def _reads_genome_field(stage: Stage, field: str) -> bool:
    """Return whether `stage` builds environments from `field` of the config's genome in every part of a run."""
    match stage:
        case Curate():
            return not stage.capacity or stage.replay < 1 or stage.immigrants > 0
        case Scout():
            return True
        case Widen():
            return field in Genome.model_fields  # Its edges replace the genes.
        case EvolveLoss():
            return field != "objective"
        case Breed():
            return not stage.mutates_genomes() and field != "body"
    return False


def _find_stage_violations(world: World, config: Config) -> Iterator[Violation]:
    level_count = len(world.get_state(LevelBuffer).records)
    for label in {**world.config.stages, **config.stages}:
        old, new, prefix = world.config.stages.get(label), config.stages.get(label), ("stages", label)
        capabilities = {capability for stage in (old, new) if stage for capability in stage.get_capabilities()}
        paths = list(find_changed_paths(old and old.to_dict(), new and new.to_dict(), prefix))
        if FOUNDS_POPULATION in capabilities:
            yield from ((path, "the first pairs already exist") for path in paths)
        elif TRAINS_FIRST_AGENT in capabilities and type(old) is not type(new) and list(world.pairs) != [0]:
            yield prefix, "a stage that trains one agent on many levels cannot be added or removed once there are pairs"
        elif isinstance(new, Codesign) and world.get_state(BodySearch).populations:
            yield from ((path, "each niche's bodies already exist") for path in paths if path[2:3] == ("niches",))
        elif isinstance(new, Curate) and level_count and new.capacity:
            if (*prefix, "regret", "name") in paths:
                yield (*prefix, "regret", "name"), "the buffer's levels were rated by the origin's level score"
            if new.capacity < level_count:
                yield (*prefix, "capacity"), f"the buffer already holds {level_count} levels"


def _find_learner_violations(world: World, config: Config) -> Iterator[Violation]:
    if len(config.learners) != len(world.config.learners):
        yield ("other_learners",), "each agent keeps its kind of learner, so the list must keep its length"
        return
    policy = world.get_policy(world.get_foremost_pair())
    for index, (old, new) in enumerate(zip(world.config.learners, config.learners, strict=True)):
        prefix = ("other_learners", str(index - 1)) if index else ("learner",)
        for path in find_changed_paths(old.to_dict(), new.to_dict()):
            if reason := _explain_fixed_setting(old, new, path, policy):
                yield (*prefix, *path), reason


def _explain_fixed_setting(old: Learner, new: Learner, path: KeyPath, policy: Policy) -> str | None:
    if "network" in path:
        return "the agents' networks already exist"
    if path[-1] == "name":
        return "the agents' states belong to the origin's algorithm"
    if path[-2:] in _NORMALISER_PATHS and not isinstance(old, Es):
        return "the agents' normalisers are already calibrated"
    try:
        changed = type(old).model_validate(copy_setting(new.to_dict(), old.to_dict(), path))
    except ValidationError:  # It is valid only together with the other changes.
        changed = new
    shapes_first_update = any(path[: len(prefix)] == prefix for prefix in _FIRST_UPDATE_PATHS)
    if shapes_first_update or _encode_initial_state(old, policy) != _encode_initial_state(changed, policy):
        return "it sets the learner's initial state, and the agents' states already exist"
    return None


def _encode_initial_state(learner: Learner, policy: Policy) -> tuple[object, bytearray]:
    encoder = Encoder()
    return encoder.encode(learner.init(policy, Key(0))), encoder.buffer
