"""The named courses: POET's root, Gymnasium's two, and ACCEL's held-out tests. Only the first is fixed."""

from environments.walker.genome import WalkerGenome
from environments.walker.terrains.accel import Extreme
from environments.walker.terrains.obstacles import Obstacles
from environments.walker.terrains.stock import Stock

_PLAIN = Obstacles(seed=None, rules="accel")

COURSES = {
    "flat": WalkerGenome(),
    "basic": WalkerGenome(terrain=Stock(), horizon=1600),
    "hardcore": WalkerGenome(terrain=Stock(hardcore=True)),
    "stairs": WalkerGenome(terrain=_PLAIN.replace(stair=(2, 2), stair_count=5)),
    "pit-gap": WalkerGenome(terrain=_PLAIN.replace(gap=(5, 5))),
    "stump": WalkerGenome(terrain=_PLAIN.replace(stump=(2, 2))),
    "roughness": WalkerGenome(terrain=_PLAIN.replace(roughness=5)),
    "extreme": WalkerGenome(terrain=Extreme()),
}

SUITE = ("basic", "hardcore", "stairs", "pit-gap", "stump", "roughness")
