"""The checks that `poet run` makes before it writes anything, and that `poet check` repeats."""

from environments.core.keys import Key
from poet.config.schema import Config, check_new_run
from poet.metrics.held_out import check_held_out
from poet.metrics.sink_group import check_sinks
from poet.stages.populate import Populate
from transfer.remap import remap


def check_runnable(config: Config) -> None:
    """Raise `UserError` if a new run could not start or progress. Call it inside the command's `trust_scope`."""
    check_new_run(config)
    for learner in config.learners:
        learner.check_device()
        learner.create_policy(learner.network.get_layout(config.genome), Key(0))
    for stage in config.stages.values():
        if isinstance(stage, Populate) and (stored_policy := stage.load_policy()):
            policy = remap(stored_policy, config.genome.layout())
            for learner in config.learners:
                learner.check_network(policy.network)
    check_held_out(config)
    check_sinks(config)
