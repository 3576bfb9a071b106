"""The gallery, the replay page and a sweep's index, driven in a browser."""

import base64
import csv
import io
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from small_recipes import RECIPES
from support import TINY

import poet
from poet.storage.logs import HELD_OUT, SCORES, read_events, read_table
from poet.storage.snapshots import save_snapshot

expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect
MARKUP = '</script><img id="injected" src=x onerror="document.title=1">'
FORMULA = '=HYPERLINK("x"), \n' + MARKUP


def run_recipe(name, directory, iterations=4, **settings):
    preset, recipe_settings = RECIPES[name]
    poet.run(preset, directory, iterations=iterations, set=recipe_settings | settings, quiet=True)
    return directory


@pytest.fixture(scope="module")
def poet_page(tiny_run, tmp_path_factory):
    return poet.gallery(tiny_run, tmp_path_factory.mktemp("poet") / "page.html")


@pytest.fixture(scope="module")
def derl_page(tmp_path_factory):
    return poet.gallery(run_recipe("derl-paper", tmp_path_factory.mktemp("derl")))


@pytest.fixture(scope="module")
def accel_page(tmp_path_factory):
    """Its agent is already trained, so it has mastered the easy levels."""
    directory = tmp_path_factory.mktemp("accel")
    settings = {
        "stages.populate.agent": "generalist",
        "stages.curate": {"capacity": 6, "new_levels": 4, "edits": 1, "immigrants": 2},
        "learner.steps": 2048,
        "checkpoint_seconds": 0,
        "held_out": {"suite": {"courses": {MARKUP: "flat", "steps": "stairs"}}, "every_steps": 1, "episodes": 1},
    }
    poet.run("accel", directory, iterations=3, set=settings, quiet=True)
    return poet.gallery(directory)


@pytest.fixture(scope="module")
def maze_page(tmp_path_factory):
    return poet.gallery(run_recipe("maze-dr", tmp_path_factory.mktemp("maze"), 1))


@pytest.fixture(scope="module")
def sweep_page(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sweep")
    for group, horizon in (("short #1", 10), ("long?", 20)):
        for seed in (0, 1):
            settings = {"genome.horizon": horizon, "seed": seed, "title": f"{group} {MARKUP}"}
            run_recipe("train", directory / group / f"seed-{seed}", 2, **settings)
    return poet.gallery(directory)


def read_canvases(page, player="#player"):
    page.wait_for_selector(f"{player} canvas")
    return page.eval_on_selector_all(f"{player} canvas", "canvases => canvases.map((canvas) => canvas.toDataURL())")


def read_canvases_at(page, position, player="#player"):
    page.wait_for_selector(f"{player} canvas")
    page.fill(f"{player} .scrub", position)
    return read_canvases(page, player)


def read_card_ids(page):
    return page.eval_on_selector_all(".card", "cards => cards.map((card) => Number(card.dataset.pair))")


def read_facts(page):
    script = "rows => rows.map((row) => [row.firstChild.textContent, row.lastChild.textContent])"
    return dict(page.eval_on_selector_all("#pair-facts div", script))


def find_chart(page, title):
    return page.locator("figure", has=page.get_by_text(title, exact=True))


def test_address_holds_the_view_through_reload_and_history(open_page, poet_page):
    page = open_page(poet_page, "#pair=1")
    initial_ids = read_card_ids(page)
    page.click("#tree [data-pair='2']")
    page.select_option("#sort", "admitted")
    page.locator("#search").press_sequentially("id > 1")
    expected_ids = sorted(id for id in initial_ids if id > 1)
    assert page.evaluate("location.hash") == "#pair=2&search=id+%3E+1&sort=admitted"

    def assert_view(pair_id, search, sort, card_ids):
        expect(page.locator("#pair-title")).to_contain_text(f"Pair {pair_id}")
        expect(page.locator("#search")).to_have_value(search)
        expect(page.locator("#sort")).to_have_value(sort)
        assert read_card_ids(page) == card_ids

    page.reload()
    assert_view(2, "id > 1", "admitted", expected_ids)
    page.evaluate("history.back()")
    assert_view(2, "", "admitted", sorted(initial_ids))
    page.evaluate("history.go(-2)")
    assert_view(1, "", "difficulty", initial_ids)
    page.evaluate("history.go(3)")
    assert_view(2, "id > 1", "admitted", expected_ids)


def test_invalid_address_is_reported(open_page, poet_page):
    page = open_page(poet_page, "#pair=999&sort=constructor&page=7")
    expect(page.locator("#address-error")).to_contain_text("pair=999 or sort=constructor")
    assert read_card_ids(page)


def test_curriculum_shows_whole_episodes_genes_and_held_out_curves(open_page, accel_page):
    run_directory = accel_page.parent
    world = poet.load_run(run_directory)
    levels = [pair for pair in world.pairs.values() if pair.id]
    results = {level.id: poet.evaluate(f"{run_directory}:{level.id}", episodes=10) for level in levels}
    page = open_page(accel_page, "#search=id>0&filter=mastered&sort=admitted")
    assert read_card_ids(page) == [id for id, result in results.items() if result["solved_rate"] >= 0.9] != []
    assert page.is_hidden("#tree-section")

    chart = find_chart(page, "Levels by score and replay count")
    chart.locator("svg").focus()
    expect(chart.locator("output")).to_contain_text("at replay count 1")
    page.select_option("#x", "id")
    find_chart(page, "Levels by score and id").locator("svg").press("Enter")
    expect(page.locator("#pair-title")).to_have_text(f"Level {levels[-1].id}")
    assert read_facts(page)["score"] == f"{results[levels[-1].id]['mean']:.4g}"

    chart = find_chart(page, "Gene: roughness")
    chart.locator("svg").focus()
    mean_roughness = fmean(level.genome.genes()["roughness"] for level in levels)
    expect(chart.locator("output")).to_have_text(f"{world.env_steps:,} steps: mean {mean_roughness:.4g}")
    assert chart.locator(".curve").get_attribute("d").count("L") == 2

    chart = find_chart(page, "Held-out return")
    chart.locator("svg").focus()
    for row in read_table(run_directory, HELD_OUT, world.iteration)[-2:]:
        expect(chart.locator("output")).to_contain_text(f"{row['course']} {row['mean']:.4g}")
    assert page.locator("#injected").count() == 0


def test_lineage_shows_bodies_mutations_and_two_films(open_page, derl_page):
    pairs = poet.load_run(derl_page.parent).pairs
    lineage = [pairs[max(pairs)]]
    while lineage[0].parent is not None:
        lineage.insert(0, pairs[lineage[0].parent])
    page = open_page(derl_page, f"#pair={lineage[-1].id}")
    for row in page.locator("#lineage li").all():
        row.scroll_into_view_if_needed()
        row.locator(".body").wait_for()
    expect(page.locator("#lineage .body")).to_have_count(len(lineage))
    expect(page.locator("#lineage .course")).to_have_count(len(lineage))
    assert len(set(page.eval_on_selector_all("#lineage .body", "images => images.map((image) => image.src)"))) > 1
    assert all("body." in text for text in page.locator(".mutation").all_inner_texts()[1:])
    page.click(f"[data-compare='{lineage[0].id}']")
    expect(page.locator("#lineage-player .episode").first).to_contain_text(f"Pair {lineage[0].id}.")
    assert page.evaluate("location.hash").endswith(f"&compare={lineage[0].id}")
    first_frames, last_frames = (read_canvases_at(page, position, "#lineage-player") for position in ("0", "1"))
    assert len({*first_frames, *last_frames}) == 4


def test_curve_reports_values_on_hover_and_focus(open_page, poet_page, tiny_run):
    rows = [row for row in read_table(tiny_run, SCORES, 99) if row["pair"] == 0]
    expected_texts = [f"{row['env_steps']:,.0f} steps: score {row['score']:.4g}" for row in rows]
    chart = find_chart(open_page(poet_page, "#pair=0"), "Score of pair 0")
    chart.locator("svg").hover(position={"x": 5, "y": 50})
    expect(chart.locator("output")).to_have_text(expected_texts[0])
    chart.locator("svg").press("End")
    chart.locator("svg").press("ArrowLeft")
    expect(chart.locator("output")).to_have_text(expected_texts[-2])


@pytest.fixture(scope="module")
def edited_page(tiny_run, tmp_path_factory):
    """Pair 2 has a confirmed score below its curve, a donor that is not its parent, and a success rate of 90%."""
    directory = shutil.copytree(tiny_run, tmp_path_factory.mktemp("edited") / "run")
    world = poet.load_run(directory)
    world.update(world.pairs[2], parent=0, solved=3, mastered=3, best_score=-123.0, success_rate=0.9)
    world.update(world.pairs[1], solved=3, success_rate=0.89, notes={"loss": float("nan")})
    save_snapshot(directory, world, 1)
    events = read_events(directory, world.iteration)
    events = [
        event | {"donor": 1} if (event["event"], event.get("pair")) == ("admitted", 2) else event for event in events
    ]
    (directory / "events.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in events))
    return poet.gallery(directory)


def test_best_score_donor_and_mastery_are_explained(open_page, edited_page):
    page = open_page(edited_page, "#pair=2&filter=mastered")
    peak = max(row["score"] for row in read_table(edited_page.parent, SCORES, 99) if row["pair"] == 2)
    expect(page.locator("#score-note")).to_contain_text(f"peaks at {peak:.4g}")
    expect(page.locator("#score-note")).to_contain_text("-123, comes from the separate confirming test")
    facts = read_facts(page)
    assert (facts["first agent from"], facts["success rate"]) == ("1 (not the parent)", "90%")
    assert page.locator("#tree .donation").count()
    assert read_card_ids(page) == [2]


def test_tree_is_labelled_and_keyboard_operable(open_page, poet_page, tiny_run):
    page, pairs = open_page(poet_page, "#pair=2"), poet.load_run(tiny_run).pairs
    assert page.locator("#tree .node text").all_text_contents() == [str(id) for id in pairs]
    assert page.locator("#tree .transfer").count()
    page.focus("#tree .save-svg")
    for key in ("Tab", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#pair-title")).to_contain_text("Pair 3")
    for key in ("ArrowUp", "Space"):
        page.keyboard.press(key)
    expect(page.locator("#pair-title")).to_contain_text(f"Pair {pairs[3].parent}")
    assert page.locator("#matrix th[scope=row]").count() == len(pairs)


@pytest.fixture(scope="module")
def large_page(tiny_run, tmp_path_factory):
    """A lineage of 150 pairs, with episodes of 2 steps."""
    directory = shutil.copytree(tiny_run, tmp_path_factory.mktemp("large") / "run")
    world = poet.load_run(directory)
    while world.next_id < 150:
        world.add(world.config.genome.replace(horizon=2), world.next_id - 1, world.agents[world.active_ids[0]])
    save_snapshot(directory, world, 1)
    return poet.gallery(directory)


def test_large_run_is_drawn_in_part_but_reached_and_saved_whole(open_page, download_text, large_page):
    page = open_page(large_page, "#pair=0&sort=admitted&page=7")
    assert read_card_ids(page) == list(range(144, 150))
    assert page.locator("#tree .node").count() < 75
    page.locator("#tree [aria-current]").press("End")
    page.keyboard.press("Enter")
    expect(page.locator("#pair-title")).to_have_text("Pair 149")
    expect(page.locator("#tree [data-pair='147']")).to_be_in_viewport()
    page.locator("#lineage-player").scroll_into_view_if_needed()
    expect(page.locator("#lineage-player .episode").first).to_contain_text("Pair 148.")
    assert download_text(page.locator("#tree .save-svg")).count("data-pair=") == 150


def test_search_understands_fields_and_states(open_page, download_text, edited_page):
    page, pairs = open_page(edited_page, "#sort=admitted"), poet.load_run(edited_page.parent).pairs

    def get_gap(pair):
        return (pair.genome.terrain.gap or (0, 0))[1]

    predicates = {
        "GAP": lambda pair: pair.genome.terrain.gap,
        "gap > 0.1": lambda pair: get_gap(pair) > 0.1,
        "gap≤0": lambda pair: get_gap(pair) <= 0,
        "solved": lambda pair: pair.solved is not None,
        "not solved and id != 3": lambda pair: pair.solved is None and pair.id != 3,
        "success rate >= 90% or active": lambda pair: pair.id == 2 or pair.retired is None,
        "Success_Rate=0.89, solved": lambda pair: pair.id == 1,
        "score < -100": lambda pair: pair.id == 2,
    }
    for query, predicate in predicates.items():
        page.fill("#search", query)
        assert [] != read_card_ids(page) == [id for id, pair in pairs.items() if predicate(pair)] != list(pairs), query
    for query, message in {"gep > 1": "no field “gep”", "gap > 1,5": "needs a number", "gap >": "a value"}.items():
        page.fill("#search", query)
        assert message in page.inner_text("#search-error")

    page.fill("#search", "gap > 0.1")
    rows = list(csv.DictReader(io.StringIO(download_text(page.locator("#save-csv")))))
    expected_rows = [(id, get_gap(pairs[id])) for id in read_card_ids(page)]
    assert [(int(row["id"]), float(row["gap"])) for row in rows] == expected_rows


def test_film_plays_and_stays_on_its_last_frame(open_page, tmp_path):
    poet.replay("sprinter", poet.genome("flat").replace(horizon=40), tmp_path / "film.html")
    page = open_page(tmp_path / "film.html")
    expect(page.locator(".play")).to_have_text("Replay", timeout=20_000)
    final_frame = read_canvases(page)
    assert read_canvases_at(page, "1") == final_frame != read_canvases_at(page, "0")
    first_frame = read_canvases(page)
    page.check(".lidar")
    assert read_canvases(page) != first_frame


def test_crashed_lander_is_not_called_finished(open_page, tmp_path):
    for module in ("Box2D", "pygame"):
        pytest.importorskip(module)
    ranges = {"gravity": {"low": -11, "high": -4, "start": -10}}
    genome = poet.FactoryGenome(factory="LunarLander-v3", ranges=ranges, solved_return=200)
    poet.replay(lambda observations: [0] * len(observations), genome, tmp_path / "film.html")
    page = open_page(tmp_path / "film.html")
    expect(page.locator(".episode")).to_contain_text("(terminated with a final reward of -100; not a success)")
    assert read_canvases_at(page, "0") != read_canvases_at(page, "1")


@pytest.fixture(scope="module")
def resumed_page(tmp_path_factory):
    """The page was written from a relative path that needs quoting, and the run has gone on since."""
    directory = tmp_path_factory.mktemp("resumed")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        poet.run(TINY, "it's $HOME", iterations=1, set={"stages.score.keep_best": False}, quiet=True)
        path = poet.gallery("it's $HOME").resolve()
    poet.resume(path.parent, iterations=3, quiet=True)
    return path


def test_replay_command_is_pinned_quoted_and_copied(open_page, resumed_page):
    page = open_page(resumed_page, "#pair=0")
    page.get_by_label("Copy the replay command").click()
    expect(page.locator("#command-note")).to_have_text("Copied the replay command.")
    page.focus("#search")
    page.keyboard.press("Control+v")
    expect(page.locator("#search")).to_have_value(page.locator(".command code").first.inner_text())
    _, _, agent, _, seed, *_ = shlex.split(page.input_value("#search"))
    assert agent == f"{resumed_page.parent}:0@1"
    pinned, latest = (poet.evaluate(name, episodes=1, seed=int(seed))["mean"] for name in (agent, agent[:-2]))
    assert pinned != latest
    expect(page.locator("#player .episode")).to_contain_text(f"Return {pinned:.4g} in")


def test_maze_film_draws_the_view_and_the_path(open_page, maze_page):
    page = open_page(maze_page)
    expect(page.locator("#player .episode")).to_contain_text("with sampled actions")
    expect(page.locator(".command code").first).to_contain_text(" --sample ")

    def count_pixels(position, colours):
        (data_url,) = read_canvases_at(page, position)
        with Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2]))) as image:
            pixels = np.array(image.convert("RGB"), int)
        return sum(np.count_nonzero(np.abs(pixels - colour).max(2) <= 2) for colour in colours)

    # Each in light and dark mode. The view is translucent, so these are its colours over the floor.
    trail_colours, view_colours = [(61, 90, 152), (143, 176, 240)], [(239, 223, 188), (93, 81, 50)]
    assert count_pixels("0", trail_colours) == 0 < count_pixels("1", trail_colours)
    assert count_pixels("0", view_colours) > 100


def test_every_figure_saves_as_standalone_svg(open_page, download_text, derl_page):
    page = open_page(derl_page)
    page.click("#commands summary")
    assert page.locator("figure .save-svg").count() == page.locator("figure").count() > 3
    for button in page.locator(".save-svg").all():
        text = download_text(button)
        root = ElementTree.fromstring(text)
        assert root.tag == "{http://www.w3.org/2000/svg}svg" and len(list(root.iter())) > 4
        assert "var(" not in text and "okl" not in text


def test_sweep_index_has_the_comparison_and_links(open_page, sweep_page):
    page = open_page(sweep_page)
    assert page.evaluate("document.getElementById('comparison').naturalWidth") > 0
    assert page.locator("#groups a").count() == 4
    assert page.locator(".report").first.locator("tr").count() == 1 + len(poet.compare(sweep_page.parent))
    assert page.locator("#injected").count() == 0
    page.get_by_role("link", name="short #1/seed-1").click()
    expect(page.locator("h1")).to_have_text(f"short #1 {MARKUP}")


def test_sweep_checks_every_page_before_any_write(sweep_page, tmp_path):
    user_file = tmp_path / "index-runs" / "short #1" / "seed-1" / "gallery.html"
    user_file.parent.mkdir(parents=True)
    user_file.write_text("notes")
    with pytest.raises(poet.UserError, match="is not overwritten"):
        poet.gallery(sweep_page.parent, tmp_path / "index.html")
    assert list(tmp_path.rglob("*.html")) == [user_file]
    user_file.unlink()
    poet.gallery(sweep_page.parent, tmp_path / "index.html")
    assert len(list(tmp_path.rglob("*.html"))) == 5


@pytest.fixture(scope="module")
def corridor_page(tmp_path_factory):
    """A domain without a renderer. It runs in a subprocess, so that its classes are not registered in other tests."""
    directory = tmp_path_factory.mktemp("corridor")
    config = {
        "extends": "train",
        "title": MARKUP,
        "imports": [str(Path(__file__).with_name("corridor.py"))],
        "genome": {"name": "corridor", "label": FORMULA},
        "stages": {"train": "off"},
    }
    source = f"import poet; poet.run({config!r}, '.', iterations=1, quiet=True); poet.gallery('.', trust=True)"
    subprocess.run([sys.executable, "-c", source], cwd=directory, check=True)
    return directory / "gallery.html"


def test_user_text_stays_text_in_the_page_and_the_csv(open_page, download_text, corridor_page):
    page = open_page(corridor_page)
    expect(page.locator("#player")).to_contain_text("no renderer")
    assert (page.inner_text("h1"), read_facts(page)["label"]) == (MARKUP, FORMULA)
    assert page.locator("#injected").count() == 0
    (row,) = csv.DictReader(io.StringIO(download_text(page.locator("#save-csv")), newline=""))
    assert (row["label"], row["length"]) == (f"'{FORMULA}", "10")


def test_run_without_pairs_has_a_page(open_page, tmp_path):
    poet.run(TINY, tmp_path, iterations=0, quiet=True)
    assert open_page(poet.gallery(tmp_path)).is_visible("#empty")


@pytest.mark.parametrize(
    "name", ["edited", "accel", *(pytest.param(name, marks=pytest.mark.full) for name in ("derl", "maze", "sweep"))]
)
def test_page_fits_the_viewport_and_has_no_serious_accessibility_violation(open_page, name, request):
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe()
    page = open_page(request.getfixturevalue(f"{name}_page"))
    page.wait_for_selector("#comparison" if name == "sweep" else "#player canvas")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    violations = axe.run(page).response["violations"]
    serious = [violation for violation in violations if violation["impact"] in ("serious", "critical")]
    assert [(violation["id"], violation["nodes"][0]["html"]) for violation in serious] == []
