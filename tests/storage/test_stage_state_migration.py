"""Format 1's `memory`, `tally` and `notes` become typed stage states, and users' entries stay where they were."""

import json
import tarfile
import zipfile

import pytest
from support import ROOT

import poet
from poet.stages.coevolution.mutation_choice import MoveQTable
from poet.stages.coevolution.novelty import ArchiveScores
from poet.stages.derl.lifetime import LifetimeTable
from poet.stages.evolve_loss import LossSearch
from poet.stages.generalist.widen import EdgeTable
from poet.state.level_buffer import LevelBuffer
from poet.state.proposals import MutationStatistics


@pytest.fixture(scope="module")
def runs_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format-1")
    with tarfile.open(ROOT / "tests" / "data" / "format-1.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


def read_document(run_directory, member):
    with zipfile.ZipFile(run_directory / "checkpoints" / "000000003.zip") as archive:
        return json.loads(archive.read(member))


def copy_with_document(run_directory, output_directory, member, document):
    (output_directory / "checkpoints").mkdir()
    with (
        zipfile.ZipFile(run_directory / "checkpoints" / "000000003.zip") as source,
        zipfile.ZipFile(output_directory / "checkpoints" / "000000003.zip", "w") as target,
    ):
        for name in source.namelist():
            target.writestr(name, json.dumps(document) if name == member else source.read(name))


def read_stored_pairs(run_directory):
    """Return each pair's notes and scores, by id."""
    pairs = read_document(run_directory, "state.json")["pairs"]["value"]
    return {id: (dict(pair["notes"]["value"]), pair["scores"]["value"]) for id, pair in pairs}


def test_totals_survive_and_no_built_in_entry_is_left(runs_directory):
    for run_directory in sorted(set(runs_directory.iterdir()) - {runs_directory / "user-parts"}):
        world, status = poet.load_run(run_directory, trust=True), read_document(run_directory, "status.json")
        totals = {key: value for key, value in world.get_summary().items() if not key.endswith("_score")}
        assert totals == {key: status[key] for key in totals}
        assert sum(world.env_steps_by_stage.values()) == world.env_steps
        assert world.memory == {}


def test_levels_keep_their_ratings(runs_directory):
    world, stored_pairs = poet.load_run(runs_directory / "accel"), read_stored_pairs(runs_directory / "accel")
    records = world.get_state(LevelBuffer).records
    assert list(records) == world.active_ids[1:]
    for id, record in records.items():
        notes, scores = stored_pairs[id]
        assert notes == {"regret": record.regret, "mastery": record.score_state, "last played": record.last_played}
        assert ([record.training_return], world.pairs[id].scores, world.pairs[id].notes) == (scores, (), {})


def test_edges_keep_their_sizes_and_returns(runs_directory):
    edges = poet.load_run(runs_directory / "adr").get_state(EdgeTable).edges
    stored_pairs = read_stored_pairs(runs_directory / "adr")
    assert list(edges) == list(stored_pairs)[1:]
    for id, edge in edges.items():
        notes, scores = stored_pairs[id]
        assert notes == {"gene": edge.gene, "size": edge.size, "returns": list(edge.pending_returns)}
        assert [edge.training_return] == (scores or [None])


def test_lifetimes_keep_their_measurements(runs_directory):
    world = poet.load_run(runs_directory / "derl")
    for id, (notes, _) in read_stored_pairs(runs_directory / "derl").items():
        curve = world.get_state(LifetimeTable).records[id].learning_curve
        assert list(curve) == [tuple(point["value"]) for point in notes["curve"]]
        metrics = world.get_pair_metrics(world.pairs[id])
        assert (metrics["depth"], metrics["stable"]) == (notes["depth"], notes["stable"])


def test_searches_keep_their_progress(runs_directory):
    world = poet.load_run(runs_directory / "epg")
    assert (world.get_state(LossSearch).adam.count, world.get_state(LossSearch).loss) == (
        3,
        world.pairs[0].genome.objective,
    )
    assert ArchiveScores in map(type, poet.load_run(runs_directory / "enhanced-poet").states.values())
    world = poet.load_run(runs_directory / "factory", trust=True)
    assert sum(world.get_state(MutationStatistics).attempt_counts.values()) == 9
    assert sum(world.get_state(MoveQTable).statistics.attempt_counts.values()) == 6
    assert {state for state, _ in world.get_state(MoveQTable).q_values} == {0}


def test_user_entries_survive_even_with_the_keys_of_absent_stages(runs_directory, tmp_path):
    state = read_document(runs_directory / "plr", "state.json")
    state["memory"]["value"] += [["report", "text"], ["candidates", [1]], [{"$": "tuple", "value": [1, 2]}, 3]]
    state["tally"]["value"] += [["tried again", 2]]
    state["pairs"]["value"][0][1]["notes"]["value"] += [["regret", 1]]
    state["pairs"]["value"][1][1]["notes"]["value"] += [["size", 7]]
    copy_with_document(runs_directory / "plr", tmp_path, "state.json", state)
    world = poet.load_run(tmp_path)
    assert world.memory == {"report": "text", "candidates": [1], (1, 2): 3}
    assert world.tally["tried again"] == 2
    assert [pair.notes for pair in world.get_active_pairs()[:2]] == [{"regret": 1}, {"size": 7}]


@pytest.mark.parametrize(("name", "stage"), [("dr", "breed"), ("accel", "transfer"), ("epg", "populate")])
def test_run_with_stages_that_now_conflict_still_opens(name, stage, runs_directory, tmp_path):
    config = read_document(runs_directory / name, "config.json")
    config["stages"]["added"] = {"name": stage}
    copy_with_document(runs_directory / name, tmp_path, "config.json", config)
    assert poet.load_run(tmp_path).config.stages["added"].name == stage
