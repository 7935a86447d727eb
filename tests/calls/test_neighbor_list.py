import numpy as np
import pytest

from knnfast import Index, _neighbor_list, neighbor_list, reference

COPPER_SIDE = 3.615
COPPER = COPPER_SIDE / 2 * np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]])


@pytest.fixture(autouse=True, params=[0, 2**22], ids=["by a tree", "directly"])
def each_way(request, monkeypatch):
    monkeypatch.setattr(_neighbor_list, "PAIRS_WORTH_A_TREE", request.param)


def as_bonds(found):
    return list(zip(*(column.tolist() for column in found), strict=True))


def random_crystal(seed, dims, atoms):
    rng = np.random.default_rng(seed)
    cell = np.diag(rng.uniform(2, 4, dims)) + rng.uniform(-0.6, 0.6, (dims, dims))
    positions = rng.uniform(-0.7, 1.7, (atoms, dims)) @ cell
    return positions, cell, rng.uniform(1, 3.5), rng.random(dims) < 0.7


@pytest.mark.sanitize
@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_it_equals_the_reference(seed, half):
    crystal = random_crystal(seed, dims=seed % 3 + 1, atoms=4)
    expected = reference.neighbor_list(*crystal, half, cells=5)
    assert as_bonds(neighbor_list(*crystal, half)) == expected


@pytest.mark.parametrize("seed", range(8))
def test_it_equals_ase(seed):
    ase = pytest.importorskip("ase.neighborlist")
    positions, cell, r, periodic = random_crystal(seed, dims=3, atoms=25)
    cell[1] += seed % 3 * cell[0]  # the same lattice, by a skewed cell
    i, j, shifts, distances, vectors = ase.primitive_neighbor_list(
        "ijSdD", periodic, cell, positions, r
    )
    order = np.lexsort((*shifts.T[::-1], j, i))
    found = neighbor_list(positions, cell, r, periodic)
    np.testing.assert_equal(found[:3], (i[order], j[order], shifts[order]))
    np.testing.assert_allclose(found.distances, distances[order], rtol=1e-12)
    np.testing.assert_allclose(found.vectors, vectors[order], atol=1e-12)


def test_copper_has_twelve_neighbours_where_the_nearest_images_are_three():
    found = neighbor_list(COPPER, [COPPER_SIDE] * 3, 3)
    assert np.bincount(found.i).tolist() == [12] * 4
    assert Index(COPPER, boxsize=COPPER_SIDE).count(None, 3).tolist() == [3] * 4


@pytest.mark.parametrize("offset", [0, 0.1, 1e5])
def test_a_cutoff_at_a_shell_takes_the_bonds_that_are_reported_within_it(monkeypatch, offset):
    monkeypatch.setattr(_neighbor_list, "BONDS_A_PASS", 30)
    crystal = COPPER + offset, [COPPER_SIDE] * 3
    wider = as_bonds(neighbor_list(*crystal, 4))
    for r in {bond[3] for bond in wider} | {np.nextafter(wider[0][3], 0)}:
        assert as_bonds(neighbor_list(*crystal, r)) == [bond for bond in wider if bond[3] <= r]


def test_threads_give_one_list_that_is_its_own_mirror():
    positions = np.random.default_rng(0).random((3000, 3)) * 30
    found = neighbor_list(positions, [30, 30, 30], 4, workers=1)
    np.testing.assert_equal(tuple(neighbor_list(positions, [30, 30, 30], 4, workers=3)), found)
    mirror = np.lexsort((*-found.shifts.T[::-1], found.i, found.j))
    np.testing.assert_equal(found.vectors[mirror], -found.vectors)
    assert 2 * len(neighbor_list(positions, [30, 30, 30], 4, half=True).i) == len(found.i)


def test_a_molecule_needs_no_cell_and_may_be_empty():
    found = neighbor_list([[0, 0, 0], [0, 3, 4], [0, 0, 0]], np.zeros((3, 3)), 0, periodic=False)
    assert (found.i.tolist(), found.j.tolist()) == ([0, 2], [2, 0])
    assert neighbor_list(np.empty((0, 3)), np.eye(3), 2).vectors.shape == (0, 3)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"cell": [[1, 0, 0], [2, 0, 0], [0, 0, 1]]}, ValueError, "cell is singular"),
        ({"cell": [1, 1, 0]}, ValueError, "cell is singular"),
        ({"cell": [1, 1]}, ValueError, r"cell must have shape \(3, 3\)"),
        ({"cell": [1, 1, np.nan]}, ValueError, "cell has NaN"),
        ({"r": 1e4}, MemoryError, "images of the atoms.*same unit"),
        ({"r": 1e99}, MemoryError, "images of the atoms"),
        ({"r": np.inf}, ValueError, "r must be finite"),
        ({"r": -1}, ValueError, "r must not be negative"),
        ({"r": [1, 2]}, ValueError, "r must be one number"),
        ({"positions": [[0, 0, 1e12]]}, ValueError, "cells away"),
        ({"positions": [[0, 0, 1e200]]}, ValueError, "rescale"),
        ({"positions": [[0, 0, 0, 0]]}, ValueError, "4 columns"),
        ({"periodic": [True, False]}, ValueError, "periodic must be"),
        ({"half": "yes"}, TypeError, "half must be"),
    ],
)
def test_bad_input_is_named(change, error, message):
    with pytest.raises(error, match=message):
        neighbor_list(**{"positions": COPPER, "cell": [4, 4, 4], "r": 3} | change)


@pytest.mark.parametrize("side", [1e-120, 1e-160, 1e-300])
def test_a_tiny_cell_is_refused_for_its_size(side):
    with pytest.raises(ValueError, match="shorter than 1e-100"):
        neighbor_list([[0, 0]], [1, side], 0)
