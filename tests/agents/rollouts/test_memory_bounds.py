"""Memory use does not grow with the number of courses in a batch, nor far exceed the size of an agent file."""

import tracemalloc

import numpy as np
import pytest
from support import play_episodes

import poet
from agents.networks.mlp import Mlp
from agents.rollouts.walker.cpu import CpuBatch
from environments.genome import Layout
from environments.walker.physics.state import Ground
from environments.walker.suite import COURSES
from poet.storage.agent_files import write_agent


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_batch_memory_does_not_grow_by_a_ground_per_episode(walker, monkeypatch):
    monkeypatch.setattr(CpuBatch, "max_shared_grounds", 100)
    play_episodes(COURSES["basic"], walker, 1, horizon=1)
    small, large = (
        measure_peak_bytes(lambda count=count: play_episodes(COURSES["basic"], walker, count, horizon=1))
        for count in (750, 1250)
    )
    assert (large - small) / 500 < Ground.dtype.itemsize / 50


def test_rejecting_json_with_many_containers_needs_little_more_than_its_size(tmp_path):
    path = tmp_path / "big.json"

    def reject_file():
        with pytest.raises(poet.UserError, match="is not an agent"):
            poet.load_agent(path)

    for item in ("[],", "{},", '"ab",', "0.5,"):
        path.write_text("[" + item * 4_100_000 + "0]")
        assert measure_peak_bytes(reject_file) < 1.5 * path.stat().st_size


@pytest.mark.full
@pytest.mark.parametrize(("observation_count", "action_count"), [(249_999, 4), (1, 500_000)])
def test_largest_policies_fit_agent_file_limits(observation_count, action_count, tmp_path):
    layout = Layout(tuple(map(str, range(observation_count))), tuple(map(str, range(action_count))))
    policy = poet.Policy.create(Mlp(hidden=()), layout, poet.Key(0))
    write_agent(policy, None, tmp_path / "agent.json")
    assert np.array_equal(poet.load_agent(tmp_path / "agent.json").weights, policy.weights)
