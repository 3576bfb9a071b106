"""A portable actor: everything needed to choose actions, and nothing about how it was trained."""

import zlib
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np

from agents.networks.distributions import DISTRIBUTIONS, Distribution, Head
from agents.networks.network import Network, Shape, select_rows
from agents.networks.noise import get_noise_table
from agents.networks.normaliser import Normaliser, renormalise_layer
from environments.action_space import ActionSpace
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.overrides import find_overrides
from environments.core.stored import stored_as
from environments.genome import Genome, Layout

if TYPE_CHECKING:
    import torch

_FORWARD_METHODS = ("__call__", "act", "draw_to_action", "draw", "outputs")


@stored_as("Policy")
class Policy:
    """A normaliser, a network and an action distribution. Actions are in [-1, 1], or indices if discrete."""

    layout: Layout
    network: Network
    head: Head
    weights: np.ndarray
    """One flat vector, whose layout is the network's."""
    mean: np.ndarray
    std: np.ndarray
    log_std: np.ndarray
    action_space: ActionSpace | None = None
    """What `act` and `step` map actions to. Engines map them to the space of the environment that they play."""
    initial_checksum: int | None = None
    """CRC-32 of the random weights that `create` drew, if it made this policy."""

    @classmethod
    def create(cls, network: Network, layout: Layout, key: Key) -> Self:
        head: Head = "discrete" if layout.discrete else network.head
        if head == "discrete":
            network = network.replace(head="squashed")  # So that `init_weights` reserves no outputs for log_std.
        shape = _get_shape(layout, head)
        weights = network.init_weights(shape, key)
        mean, std = np.zeros(shape.input_count, np.float32), np.ones(shape.input_count, np.float32)
        log_std = np.full(len(layout.actions), network.log_std, np.float32)
        return cls(layout, network, head, weights, mean, std, log_std, None, zlib.crc32(weights.tobytes())).check()

    @property
    def shape(self) -> Shape:
        return _get_shape(self.layout, self.head)

    @property
    def distribution(self) -> Distribution:
        return DISTRIBUTIONS[self.head]

    @property
    def normaliser(self) -> Normaliser:
        return Normaliser(self.mean, self.std)

    @property
    def is_normalised(self) -> bool:
        """Whether a learner has fitted the normaliser."""
        return bool(self.mean.any())

    @property
    def is_untrained(self) -> bool:
        """Whether the weights are still the random initial ones, so that their function need not be preserved."""
        return self.initial_checksum == zlib.crc32(self.weights.tobytes())

    def has_same_structure(self, other: "Policy") -> bool:
        """Return whether each weight has the same position in both, so that optimiser state carries over."""
        own, theirs = ([layer.shape for layer in policy.split_layers()] for policy in (self, other))
        return self.network.name == other.network.name and own == theirs

    def fits_layout(self, layout: Layout) -> bool:
        """Return whether it plays a genome with `layout` without remapping."""
        return self.network.drives_any_body or self.layout == layout

    def find_overridden_methods(self) -> list[str]:
        """Return the methods of the forward pass that a subclass overrides."""
        return find_overrides(self, Policy, _FORWARD_METHODS)

    def check_no_overrides(self, consumer: str, advice: str) -> None:
        """Raise a `UserError` if `consumer`, which reads only the weights, would bypass a subclass's method."""
        if names := self.find_overridden_methods():
            methods = ", ".join(f"Policy.{name}" for name in names)
            raise UserError(f"{type(self).__name__} overrides {methods}, which {consumer} cannot run. {advice}")

    def check(self) -> Self:
        """Validate shapes and values, because the kernels check neither array bounds nor NaN weights."""
        if self.head not in DISTRIBUTIONS or (self.head == "discrete") != self.layout.discrete:
            raise UserError(
                f"The policy's head {self.head!r} must be one of {list(DISTRIBUTIONS)}, and fit its actions."
            )
        input_count, action_count = len(self.layout.observations), len(self.layout.actions)
        weight_count = len(self.network.get_noise_offsets(self.shape))
        lengths = {"weights": weight_count, "mean": input_count, "std": input_count, "log_std": action_count}
        for name, length in lengths.items():
            values = getattr(self, name)
            if values.shape != (length,) or values.dtype != np.float32:
                found = f"{values.dtype} of shape {values.shape}"
                raise UserError(f"The policy's {name} should be {length} float32 values, not {found}.")
            if not np.isfinite(values).all():
                raise UserError(f"The policy's {name} include NaN or infinity.")
        if not (self.std > 0).all():
            raise UserError("The policy's std must be positive.")
        space = self.action_space
        if space and (space.discrete, space.channel_count) != (self.layout.discrete, action_count):
            raise UserError(
                f"The policy's action_space does not match its {action_count} actions and {self.head} head."
            )
        return self

    def split_layers(self) -> list[np.ndarray]:
        """Return 2-D views of the weights. A built-in network's are (inputs + 1, outputs), with the bias last."""
        return self.network.split_layers(self.weights, self.shape)

    def with_weights(self, weights: np.ndarray) -> Self:
        return replace(self, weights=np.asarray(weights, np.float32))

    def with_action_space(self, genome: Genome | None) -> Self:
        """Return a policy whose `act` gives members of the action space of `genome`, if that is known."""
        return replace(self, action_space=genome.get_domain().get_action_space(genome)) if genome else self

    def with_normaliser(self, mean: np.ndarray, std: np.ndarray) -> Self:
        """Return the same function of observations under a new normaliser. Only its response to training changes.

        A network whose input layers are not known, as a user's module, keeps its normaliser.
        """
        weights = self.weights.copy()
        if not (layers := self.network.split_input_layers(weights, self.shape)):
            return self
        is_kept = self.network.mask_unnormalised_channels(self.layout)
        mean, std = np.where(is_kept, self.mean, mean), np.where(is_kept, self.std, std)
        for layer in layers:
            renormalise_layer(layer, self.normaliser, Normaliser(mean, std))
        return replace(self, weights=weights, mean=mean.astype(np.float32), std=std.astype(np.float32))

    def select_channels(self, layout: Layout, input_sources: list[int], action_sources: list[int]) -> Self:
        """Return a policy for `layout`. A source is an index of the old channel, or -1 for a new one."""
        output_sources = [
            source if source < 0 else part * len(self.layout.actions) + source
            for part in range(self.distribution.outputs_per_action)
            for source in action_sources
        ]
        return replace(
            self,
            layout=layout,
            weights=self.network.remap_weights(self.weights, self.shape, input_sources, output_sources),
            action_space=None,
            mean=select_rows(self.mean, input_sources, 0),
            std=select_rows(self.std, input_sources, 1),
            log_std=select_rows(self.log_std, action_sources, float(self.log_std.mean())),
        )

    def get_noise(self, position: int) -> np.ndarray:
        """Return the standard normal direction in weight space that a position in the noise table names."""
        return get_noise_table()[position + self.network.get_noise_offsets(self.shape)]

    def normalise(self, observations: np.ndarray) -> np.ndarray:
        return (np.asarray(observations, np.float32) - self.mean) / self.std

    def forward(self, observations: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the network's outputs and its next state."""
        return self.network.forward_step(self.weights, self.shape, self.normalise(observations), state)

    def outputs(self, observations: np.ndarray) -> np.ndarray:
        """Return the outputs of a stateless network."""
        if self.network.get_state_size():
            raise UserError(
                "A recurrent policy needs its state: call `action, state = policy.step(observation, state)`, "
                "with state=None at the start of each episode."
            )
        return self.forward(observations, self.network.init_state())[0]

    def draw(self, observations: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """Return the unbounded action: the distribution's mode, or its sample for standard normal `noise`."""
        mean, log_std = self.distribution.get_parameters(self.outputs(observations), self.log_std)
        return mean if noise is None else self.distribution.sample_draws(mean, log_std, noise)

    def draw_to_action(self, draw: np.ndarray) -> np.ndarray:
        return self.distribution.to_actions(draw)

    def act(self, observations: np.ndarray) -> np.ndarray:
        """Return the deterministic action for an observation, or for each of a batch, in `action_space` if set."""
        return self._scale_actions(self.draw_to_action(self.draw(observations)))

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return self.act(observations)

    def step(self, observations: np.ndarray, state: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """As `act`, for any network, and also return its next state. `state` is None at the start of an episode."""
        if state is None:
            state = self.network.init_state(*np.shape(observations)[:-1])
        if not self.network.get_state_size():
            return self(observations), state
        outputs, state = self.forward(observations, state)
        mean, _ = self.distribution.get_parameters(outputs, self.log_std)
        return self._scale_actions(self.draw_to_action(mean)), state

    def _scale_actions(self, actions: np.ndarray) -> np.ndarray:
        return self.action_space.scale_actions(actions) if self.action_space else actions

    def to_torch(self) -> "torch.nn.Module":
        """Return a module that computes `act`, or `step` if the network is recurrent."""
        from agents.policy_module import PolicyModule

        self.check_no_overrides("to_torch()", "Call the policy itself.")
        return PolicyModule(self)


def _get_shape(layout: Layout, head: Head) -> Shape:
    return Shape(len(layout.observations), len(layout.actions) * DISTRIBUTIONS[head].outputs_per_action)
