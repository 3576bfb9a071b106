"""One controller for every body. `agents.specialisation` turns it into a plain perceptron for one of them."""

from typing import ClassVar, cast

import numpy as np

from agents.networks.layers import Hidden
from agents.networks.mlp import Mlp
from environments.genome import Genome, Layout
from environments.genome_protocols import Describable, check_protocol


class BodyNetwork(Mlp):
    """A perceptron over fixed slots of limbs, whose inputs include the traits of the body that it drives."""

    name: str = "body"
    drives_any_body: ClassVar[bool] = True

    hidden: Hidden = (128, 128)
    """The widths of the hidden layers."""

    def get_layout(self, genome: Genome) -> Layout:
        check_protocol(genome, Describable, "network 'body'", "Use network.name: mlp.")
        return cast(Describable, genome).describe_body().layout

    def mask_unnormalised_channels(self, layout: Layout) -> np.ndarray:
        """Statistics from one body would say nothing about the slots and traits of the next."""
        return np.char.startswith(layout.observations, "body.")
