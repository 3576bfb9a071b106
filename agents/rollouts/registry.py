"""Choose the loop that plays a request: a domain's fused kernel where there is one, and otherwise the batched loop."""

import pkgutil
from typing import TYPE_CHECKING, Any

from agents.external_policy import ExternalPolicy
from agents.networks.gated import Gated
from agents.networks.mlp import Mlp
from agents.networks.network import Network
from agents.policy import Policy
from agents.rollouts.batch import Batch
from agents.rollouts.device_lanes import DeviceLanes
from agents.rollouts.requests import Episodes
from agents.rollouts.segments import Rollout
from environments.core.errors import UserError
from environments.domain import get_domain
from environments.genome import Genome

if TYPE_CHECKING:
    from agents.rollouts.segment_steps import SegmentStepper
    from environments.core.kernels.gpu import Gpu

type BatchType = type[Batch[Any, Any, Any]]

type _FusedLoops = dict[tuple[str, str, type[Network] | None], str]
"""Import paths, by domain, engine and network."""

_FUSED_BATCHES: _FusedLoops = {
    ("walker", "cpu", Mlp): "agents.rollouts.walker.cpu:CpuBatch",
    ("walker", "cuda", Mlp): "agents.rollouts.walker.cuda:CudaBatch",
    ("maze", "cpu", Gated): "agents.rollouts.maze.episodes:MazeBatch",
}
"""Each plays whole episodes."""
_FUSED_STEPPERS: _FusedLoops = {
    ("walker", "cpu", Mlp): "agents.rollouts.walker.segments:WalkerStepper",
    ("maze", "cpu", Gated): "agents.rollouts.maze.segments:MazeStepper",
}
"""Each is the inner loop of a `Rollout`."""
_DEVICE_LANES: _FusedLoops = {("walker", "cuda", Mlp): "agents.rollouts.walker.cuda_lanes:CudaLanes"}
_rank_on_host = 0


def select_batch_type(request: Episodes | Rollout, engine: str) -> tuple[str, str]:
    """Return the import path of the batch class for `request`, and its domain's name."""
    if isinstance(request, Rollout):
        return "agents.rollouts.segment_batch:SegmentBatch", request.genomes[0].domain_name
    domain_name = request.genome.domain_name
    if isinstance(request.policy, Policy) and request.policy.network.drives_any_body:
        return "agents.rollouts.body_batch:BodyBatch", domain_name
    fused = _FUSED_BATCHES.get((domain_name, engine, _get_fusable_network(request.policy)))
    return fused or "agents.rollouts.lane_batch:LaneBatch", domain_name


def _get_fusable_network(policy: Policy | ExternalPolicy) -> type[Network] | None:
    """Return the class of the network of `policy`, unless a kernel would bypass code that chooses its actions."""
    return type(policy.network) if isinstance(policy, Policy) and not policy.find_overridden_methods() else None


def select_stepper_type(request: Rollout, engine: str) -> type["SegmentStepper"]:
    fused = _FUSED_STEPPERS.get((request.genomes[0].domain_name, engine, _get_fusable_network(request.policy)))
    return pkgutil.resolve_name(fused or "agents.rollouts.segment_steps:BatchedStepper")


def load_device_lanes_type(genome: Genome, policy: Policy) -> type[DeviceLanes]:
    if not (path := _DEVICE_LANES.get((genome.domain_name, "cuda", _get_fusable_network(policy)))):
        raise UserError("learner.device: cuda needs the walker, and a plain mlp policy. Use learner.device: cpu.")
    return pkgutil.resolve_name(path)


def get_process_gpu() -> "Gpu":
    """Return the GPU of this process. Raise a `UserError` if there is none."""
    from environments.core.kernels.gpu import get_gpu

    return get_gpu(_rank_on_host)


def load_batch_type(path: str) -> BatchType:
    return pkgutil.resolve_name(path)


def prepare_engine(domain_name: str, engine: str, rank_on_host: int | None = None) -> None:
    """Compile or load an engine. Raise a `UserError` if this machine cannot run it."""
    global _rank_on_host
    _rank_on_host = _rank_on_host if rank_on_host is None else rank_on_host
    get_domain(domain_name).check_engine(engine)
    if path := _FUSED_BATCHES.get((domain_name, engine, Mlp)):
        load_batch_type(path).prepare()
