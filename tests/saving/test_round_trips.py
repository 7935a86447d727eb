import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import knnfast
from knnfast import Index

# Written by the first version with this format. Every later version must open them as they are.
FORMAT_1 = Path(__file__).parent / "format_1"
POINTS = np.random.default_rng(0).random((50, 2))


def through_a_file(index, folder):
    index.save(folder / "index")
    return knnfast.load(folder / "index")


WAYS = {
    "file": through_a_file,
    "oldest pickle": lambda index, _: pickle.loads(pickle.dumps(index, 0)),
    "newest pickle": lambda index, _: pickle.loads(pickle.dumps(index, -1)),
    "copy": lambda index, _: copy.copy(index),
    "deepcopy": lambda index, _: copy.deepcopy(index),
}


@pytest.fixture(params=WAYS)
def restored(request, tmp_path):
    return lambda index: WAYS[request.param](index, tmp_path)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": np.inf, "algorithm": "brute", "workers": -1},
        {"p": 0.1 + 0.2, "split": "cycle", "leaf_size": 40, "boxsize": [0.3, 0], "workers": 3},
        {"metric": "cityblock"},
        {"metric": "cosine"},
        {"metric": "haversine", "algorithm": "brute"},
    ],
)
def test_settings_and_answers_survive(restored, options):
    index = Index(POINTS, **options)
    again = restored(index)
    assert repr(again) == repr(index)
    np.testing.assert_equal(again._store.settings.__reduce__(), index._store.settings.__reduce__())
    np.testing.assert_array_equal(again.knn(k=3), index.knn(k=3))


def test_the_two_change_independently(restored):
    index = Index(POINTS[:4])
    index.remove(3)
    again = restored(index)
    again.remove(0)
    assert index.add(POINTS[4]) == again.add(POINTS[5]) == 4
    assert (index.rows.tolist(), again.rows.tolist()) == ([0, 1, 2, 4], [1, 2, 4])


@pytest.mark.parametrize("rows", [0, 3])
def test_an_empty_index_keeps_its_width_and_numbering(restored, rows):
    index = Index(POINTS[:rows])
    index.remove(range(rows))
    again = restored(index)
    assert (len(again), again.dims, again.add([1, 2])) == (0, 2, rows)


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
def test_narrow_points_stay_narrow(restored, dtype):
    data = (POINTS * 200).astype(dtype)
    again = restored(Index(data, algorithm="brute")).data
    np.testing.assert_array_equal(again, data)
    assert again.itemsize <= 4


def test_a_float32_pole_among_float64_points(restored):
    index = Index(np.array([[np.pi / 2, 2 * np.pi]], "float32"), metric="haversine")
    index.add(POINTS)
    np.testing.assert_array_equal(restored(index).knn(), index.knn())


def test_settings_past_64_bits(restored):
    assert len(restored(Index(POINTS, leaf_size=10**30, workers=10**30))) == len(POINTS)


class Labelled(Index):
    def __init__(self, data, label):
        super().__init__(data)
        self.label = label


def test_a_subclass_keeps_its_attributes():
    again = pickle.loads(pickle.dumps(Labelled(POINTS, "towns")))
    assert (type(again), again.label, len(again)) == (Labelled, "towns", 50)


@pytest.mark.parametrize(
    "opened",
    [
        lambda: knnfast.load(FORMAT_1 / "index.npz"),
        lambda: pickle.loads((FORMAT_1 / "index.pickle").read_bytes()),
    ],
    ids=["file", "pickle"],
)
def test_format_1_still_opens(opened):
    index = opened()
    assert (index.metric, index.p, index.algorithm) == ("minkowski", 3, "kd_tree")
    assert (index.rows.tolist(), index.rows_issued) == ([0, 2, 3, 4, 5], 7)
    assert index.data.tolist() == [[0, 0], [9, 0], [3, 4], [5, 5], [0.1, 2]]
    distances, indices = index.knn([0, 0], 2)
    assert (distances.tolist(), indices.tolist()) == ([0, 1], [0, 2])  # around the periodic axis


def test_numpy_reads_the_file(tmp_path):
    Index(POINTS).save(tmp_path / "index.npz")
    with np.load(tmp_path / "index.npz", allow_pickle=False) as arrays:
        assert arrays["knnfast_format"] == 1
        np.testing.assert_array_equal(arrays["points"], POINTS)


def test_importing_knnfast_does_not_import_the_file_code():
    code = "import sys, knnfast; sys.exit('knnfast._saving.archive' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
