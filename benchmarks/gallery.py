"""Time the gallery of runs with 400 and 4,000 environments: writing it, loading it in Chromium, and a click.

python benchmarks/gallery.py
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, sync_playwright

import poet
from poet.storage.snapshots import save_snapshot

_PAIR_COUNTS = 400, 4000
_TIME_CLICK = """async (element) => {
    const [startTime, previousCanvas] = [performance.now(), document.querySelector("#player canvas")];
    element.dispatchEvent(new MouseEvent("click", { bubbles: true }));
    while (previousCanvas.isConnected) await new Promise(requestAnimationFrame);
    await new Promise((resolve) => setTimeout(resolve));
    return (performance.now() - startTime) / 1000;
}"""
"""Returns the seconds from a click until the frame with the new film has been rendered."""


def create_run(directory: Path, pair_count: int) -> None:
    """Each pair has its own copy of a trained agent, on a mutant of a recent pair's course."""
    poet.run("poet-es", directory, iterations=1, set={"stages.populate.agent": "champion"}, quiet=True)
    world, rng = poet.load_run(directory), np.random.default_rng(0)
    while len(world.pairs) < pair_count:
        parent = world.pairs[int(rng.integers(max(world.next_id - 20, 0), world.next_id))]
        genome = world.config.genome.mutate(rng).mutate(rng)
        world.add(genome, parent.id, world.agents[0], scores=(float(rng.uniform(0, 300)),))
    save_snapshot(directory, world, 0)


def measure_page(browser: Browser, path: Path) -> tuple[float, list[float]]:
    """Return the seconds until the first film shows, and those of clicks on cards and on tree nodes."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    start_time = time.perf_counter()
    page.goto(path.as_uri())
    page.wait_for_selector("#player canvas")
    load_seconds = time.perf_counter() - start_time
    selectors = [f".card:nth-child({index})" for index in range(2, 12)]
    selectors += [".node:not([aria-current])"] * 10
    click_seconds = []
    for selector in selectors:
        page.wait_for_timeout(300)
        click_seconds.append(page.eval_on_selector(selector, _TIME_CLICK))
    page.close()
    return load_seconds, click_seconds


def main() -> None:
    write_seconds = []
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for pair_count in _PAIR_COUNTS:
            directory = Path(scratch, str(pair_count))
            create_run(directory, pair_count)
            start_time, start_cpu_time = time.perf_counter(), time.process_time()
            path = poet.gallery(directory)
            write_seconds.append((time.perf_counter() - start_time, time.process_time() - start_cpu_time))
            load_seconds, click_seconds = measure_page(browser, path)
            print(
                f"{pair_count} pairs: {path.stat().st_size / 1e6:.1f} MB, written in {write_seconds[-1][0]:.1f} s "
                f"({write_seconds[-1][1]:.1f} s of CPU), loaded in {load_seconds:.2f} s, click median "
                f"{statistics.median(click_seconds):.3f} s and maximum {max(click_seconds):.3f} s"
            )
    wall_ratio, cpu_ratio = np.divide(write_seconds[1], write_seconds[0])
    print(f"Writing takes {wall_ratio:.1f}x as long ({cpu_ratio:.1f}x in CPU time).")


if __name__ == "__main__":
    main()
