"""Training steps per processor second on mazes: our student, the published one, and JaxUED's `maze_dr.py`.

python benchmarks/maze.py [--updates 100] [--jaxued CHECKOUT --jaxued-python PYTHON]

Run it under `taskset` to choose the cores. Times exclude compilation. JaxUED needs its own environment:
`pip install CHECKOUT optax distrax wandb orbax-checkpoint`.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import poet
from poet.executors.launch import Start, launch
from poet.loop import iterate

_PUBLISHED_STUDENT = {"learner.network": {"name": "lstm"}, "learner.critic_hidden": [32], "learner.optimiser": "adam"}
_PUBLISHED_UPDATE = {"lanes": 32, "steps": 8192, "minibatch": 8192, "epochs": 5, "sequence_length": 256, "shards": 1}
VARIANTS = {
    "maze-dr": {},
    "maze-dr with the published student": _PUBLISHED_STUDENT,
    "the published student and batch sizes, 5 epochs": {
        **_PUBLISHED_STUDENT,
        **{f"learner.{name}": value for name, value in _PUBLISHED_UPDATE.items()},
    },
}
_JAXUED_STEPS_PER_UPDATE, _JAXUED_UPDATES_PER_ROUND, _JAXUED_ROUNDS = 32 * 256, 4, 3
_JAXUED_RUNNER = """
import runpy, sys, time, wandb
def record_time(*arguments, **options):
    print("TIME", time.process_time())
wandb.Video = record_time  # Called once a round, after the results have arrived. Encoding films is not training.
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def measure_our_rate(settings: dict[str, object], updates: int) -> float:
    def measure_rate(start: Start) -> float:
        executor = start("maze", "cpu", ())
        world = executor.run(iterate(poet.World(poet.load_config("maze-dr", settings))))
        start_steps, start_time = world.env_steps, time.process_time()
        for _ in range(updates):
            world = executor.run(iterate(world))
        return (world.env_steps - start_steps) / (time.process_time() - start_time)

    return launch(measure_rate, None)


def measure_jaxued_rate(checkout: Path, python: str) -> float:
    """Each round also plays one episode on one maze, which is under 1% of its steps."""
    options = {
        "eval_freq": _JAXUED_UPDATES_PER_ROUND,
        "num_updates": _JAXUED_UPDATES_PER_ROUND * _JAXUED_ROUNDS,
        "eval_levels": "SixteenRooms",
        "eval_num_attempts": 1,
        "checkpoint_save_interval": 0,
    }
    script, arguments = (
        checkout.resolve() / "examples/maze_dr.py",
        (f"--{key}={value}" for key, value in options.items()),
    )
    with tempfile.TemporaryDirectory() as directory:
        command, env = [python, "-c", _JAXUED_RUNNER, str(script), *arguments], os.environ | {"WANDB_MODE": "disabled"}
        output = subprocess.check_output(command, cwd=directory, env=env, text=True)
    times = [float(line.split()[1]) for line in output.splitlines() if line.startswith("TIME")]
    return (len(times) - 1) * _JAXUED_UPDATES_PER_ROUND * _JAXUED_STEPS_PER_UPDATE / (times[-1] - times[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--updates", type=int, default=100, help="Of our student. The published one gets 1 in 30.")
    parser.add_argument("--jaxued", type=Path, help="A checkout of github.com/DramaCow/jaxued.")
    parser.add_argument("--jaxued-python", default="python", help="The interpreter that has JaxUED installed.")
    arguments = parser.parse_args()
    if peer_rate := arguments.jaxued and measure_jaxued_rate(arguments.jaxued, arguments.jaxued_python):
        print(f"JaxUED maze_dr.py: {peer_rate:,.0f} steps a processor second")
    for name, settings in VARIANTS.items():
        rate = measure_our_rate(dict(settings), max(arguments.updates // (30 if settings else 1), 1))
        print(f"{name}: {rate:,.0f} steps a processor second" + (f", {rate / peer_rate:.1f}x" if peer_rate else ""))


if __name__ == "__main__":
    main()
