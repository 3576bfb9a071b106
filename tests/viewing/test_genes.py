"""How a gallery describes genes and mutations, and subsamples curves."""

import poet
from poet.viewing.genes import describe_changes, get_numeric_genes
from poet.viewing.series import subsample_with_peak

FLAT = poet.genome("flat")


def test_changes_name_the_limb_and_its_trait():
    thigh, shin = FLAT.body.limbs
    parent = FLAT.replace(evolve=["body"])
    limbs = [thigh.replace(length=1.2), shin, poet.Limb(id="tail", length=0.4, width=0.25, strength=0.5)]
    child = parent.replace(body=parent.body.replace(limbs=limbs))
    assert describe_changes(parent, child) == [
        "limbs 4 → 5",
        "body.limbs.thigh.length 1 → 1.2",
        "body.limbs.tail added",
    ]
    assert describe_changes(child, parent)[-1] == "body.limbs.tail removed"


def test_range_gene_is_listed_once_and_counts_as_its_upper_bound():
    child = FLAT.replace(terrain=FLAT.terrain.replace(gap=(0.4, 1.6), seed=5))
    assert describe_changes(FLAT, child) == ["gap none → 0.4-1.6"]
    assert get_numeric_genes(child) == {"roughness": 0, "gap": 1.6}


def test_subsampled_curve_keeps_its_ends_and_peak():
    points = [(index, float(index == 7)) for index in range(100)]
    assert subsample_with_peak(points, 2) == [(0, 0), (7, 1), (99, 0)]
