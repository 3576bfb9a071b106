"""Between a `body` network's shared channels and one body's own."""

from dataclasses import replace
from typing import cast

import numpy as np

from agents.networks.mlp import Mlp
from agents.policy import Policy
from environments.core.errors import UserError
from environments.genome import Genome
from environments.genome_protocols import BodyDescription, Describable, supports_protocol


def get_description(policy: Policy, genome: Genome) -> BodyDescription:
    if supports_protocol(genome, Describable):
        description = cast(Describable, genome).describe_body()
        if description.layout == policy.layout:
            return description
    raise UserError(f"This agent has a 'body' network, which cannot drive a '{genome.name}' genome.")


def specialise_policy(policy: Policy, genome: Genome) -> Policy:
    """Return the `mlp` policy that acts as `policy` does on the body of `genome`. Other networks are unchanged."""
    if not policy.network.drives_any_body:
        return policy
    description = get_description(policy, genome)
    own = policy.select_channels(genome.layout(), description.observation_indices, description.action_indices)
    constants = policy.normalise(description.constants)
    constants[description.observation_indices] = 0
    bias_change = np.einsum("i,ij->j", constants, policy.split_layers()[0][:-1])
    if len(layers := own.split_layers()) == 1:  # The first layer is then the last, whose columns were selected too.
        bias_change = bias_change.reshape(-1, len(policy.log_std))[:, description.action_indices].ravel()
    layers[0][-1] += bias_change
    return replace(own, network=Mlp.model_construct(**{**dict(policy.network), "name": "mlp"}), initial_checksum=None)
