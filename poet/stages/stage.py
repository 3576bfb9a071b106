"""The interface between the outer loop and a stage."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

from agents.plots import Plot
from agents.rollouts.jobs import Job
from environments.core.keys import Key
from environments.core.settings import Component, Count
from environments.genome import Genome
from poet.stages.capabilities import FOUNDS_POPULATION, Capability
from poet.state.world import Pair, World

if TYPE_CHECKING:
    from poet.config.schema import Config

_BUILT_IN_MODULES = (
    *("populate", "train", "score", "retire"),
    *("coevolution.transfer", "coevolution.propose", "coevolution.admit", "coevolution.curriculum"),
    *("generalist.curate", "generalist.scout", "generalist.widen"),
    *("derl.lifetime", "derl.breed", "derl.codesign", "evolve_loss"),
    *("tuning.exploit", "tuning.share_replay", "tuning.tune"),
)


class Stage(Component):
    """Subclass this, set `name`, add fields for the settings, and write `__call__` as a job that changes the world."""

    member_modules: ClassVar[tuple[str, ...]] = tuple(f"poet.stages.{module}" for module in _BUILT_IN_MODULES)
    provides: ClassVar[tuple[Capability, ...]] = ()
    requires: ClassVar[tuple[Capability, ...]] = (FOUNDS_POPULATION,)
    """Each must be provided by an earlier stage."""
    conflicts: ClassVar[tuple[Capability, ...]] = ()
    """None may be provided by any other stage."""
    course_settings: ClassVar[tuple[str, ...]] = ()
    """The settings that a config may give as a COURSE. `load_config` replaces that text by the genome."""

    every: Count = 1
    """Iterations between runs."""

    def __call__(self, world: World, key: Key) -> Job[None]:
        raise NotImplementedError(f"{type(self).__name__} needs a __call__(world, key) method")

    def is_due(self, world: World) -> bool:
        return world.iteration % self.every == 0

    def get_capabilities(self) -> tuple[Capability, ...]:
        """Return what this stage provides. Override it if that depends on the settings."""
        return self.provides

    def check(self, config: "Config") -> None:
        """Raise a ValueError that names a valid alternative if this stage does not fit the rest of `config`."""

    def check_new_run(self, config: "Config") -> None:
        """As `check`, but not called when a stored run is opened."""

    def fill_defaults(self, genome: Genome) -> Self:
        """Return this stage with any defaults that depend on the config's `genome`. `load_config` calls it."""
        return self

    def get_score_thresholds(self) -> dict[str, float]:
        """Return the minimum scores that this stage waits for, by setting name."""
        return {}

    def mutates_genomes(self) -> bool:
        """Return whether this stage calls `mutate` or `operators` on genomes."""
        return False

    def get_pair_metrics(self, world: World, pair: Pair) -> dict[str, float]:
        """Return this stage's figures for `pair`, by the label that the gallery shows."""
        return {}

    def get_report(self, world: World) -> list[dict[str, Any]]:
        """Return table rows for the run's status."""
        return []

    def get_plots(self, world: World) -> list[Plot]:
        """Return what `poet figures` draws."""
        return []
