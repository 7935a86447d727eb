"""A file that is not what `save` wrote gets a ValueError, runs nothing and takes little memory."""

import io
import pickle
import struct
import tracemalloc
import zipfile
from unittest import mock

import numpy as np
import pytest

import knnfast
from knnfast import Index
from knnfast._saving import format as format_module
from tests.saving.test_round_trips import FORMAT_1

GOOD = (FORMAT_1 / "index.npz").read_bytes()
FIELDS = dict(np.load(io.BytesIO(GOOD)))


@pytest.fixture
def load(tmp_path):
    def load_bytes(content):
        (tmp_path / "index").unlink(missing_ok=True)  # some file systems flush on overwriting
        (tmp_path / "index").write_bytes(content)
        return knnfast.load(tmp_path / "index")

    return load_bytes


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def npy_header(text):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode()


def altered(compression=zipfile.ZIP_STORED, **changes):
    """The good file with some fields replaced by values or raw bytes, or left out if None."""
    with zipfile.ZipFile(content := io.BytesIO(), "w", compression) as archive:
        for name, value in (FIELDS | changes).items():
            if value is not None:
                archive.writestr(f"{name}.npy", value if isinstance(value, bytes) else npy(value))
    return content.getvalue()


def test_truncation(load):
    for size in [*range(0, len(GOOD), 13), *range(len(GOOD) - 30, len(GOOD))]:
        with pytest.raises(ValueError, match=r"cannot load .*index.*damaged"):
            load(GOOD[:size])


def test_a_changed_byte_is_refused_unless_it_means_nothing(load):
    expected, random, refused = load(GOOD)._fields(), np.random.default_rng(0), 0
    for place in (places := range(0, len(GOOD), 3)):
        content = bytearray(GOOD)
        content[place] ^= 1 << random.integers(8)
        try:
            index = load(content)
        except ValueError:
            refused += 1
        else:  # such as a timestamp
            np.testing.assert_equal(index._fields(), expected)
    assert refused > 0.7 * len(places)


@pytest.mark.parametrize(
    "content",
    [b"x,y\n1,2\n", npy(np.zeros((3, 2))), (FORMAT_1 / "index.pickle").read_bytes()],
    ids=["text", "array", "pickle"],
)
def test_a_foreign_file(load, content):
    with pytest.raises(ValueError, match="not a knnfast index"):
        load(content)


@pytest.mark.parametrize("name", FIELDS)
def test_a_missing_or_misshapen_field(load, name):
    with pytest.raises(ValueError, match=f"{name} is missing|not a knnfast index"):
        load(altered(**{name: None}))
    with pytest.raises(ValueError, match=f"{name} cannot have"):
        load(altered(**{name: FIELDS[name][None]}))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"knnfast_format": 3, "points": b"new"}, "format 3.*upgrade knnfast"),
        ({"knnfast_format": 0}, "no format 0"),
        ({"metric": "unheard of"}, "metric must be one of"),
        ({"metric": 3}, "metric cannot have dtype"),
        ({"metric": npy("a")[:-4] + b"\xff" * 4}, "metric is not ASCII"),
        ({"p": np.nan}, "p must be above 0"),
        ({"algorithm": "ball_tree"}, "algorithm must be one of"),
        ({"leaf_size": -16}, "leaf_size must be at least 1"),
        ({"workers": -2}, "workers must be at least 1"),
        ({"boxsize": [-1.0, 0]}, "boxsize must be finite and not negative"),
        ({"points": np.full((5, 2), np.nan)}, "points has NaN in row 0"),
        ({"metric": "haversine", "p": 2.0, "boxsize": [0.0, 0]}, "latitude beyond"),
        ({"rows": [0, 2, 2, 4, 5]}, "rows must ascend"),
        ({"rows": [-1, 2, 3, 4, 5]}, "rows must ascend"),
        ({"rows": [0, 2, 3, 4, 7]}, "rows must ascend"),
        ({"rows": [0, 2]}, "rows has 2 entries in place of 5"),
        ({"rows_issued": 4}, "rows_issued is 4"),
        ({"rows_issued": 2**63 - 1}, "cannot be right"),
        ({"points": b"\x93NUMPY"}, "points is not a plain array"),
        ({"points": npy_header("{'shape': (")}, "points is not a plain array"),
        ({"points": np.zeros((5, 2), complex)}, "points is not a plain array"),
    ],
)
def test_a_field_that_is_wrong(load, changes, message):
    with pytest.raises(ValueError, match=message):
        load(altered(**changes))


def test_a_file_from_a_big_endian_machine(load):
    swapped = {name: each.astype(each.dtype.newbyteorder(">")) for name, each in FIELDS.items()}
    np.testing.assert_equal(load(altered(**swapped))._fields(), load(GOOD)._fields())


def test_a_pickled_object_is_not_run(load, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return (tmp_path / "ran").mkdir, ()

    with pytest.raises(ValueError, match="points is not a plain array"):
        load(altered(points=np.array([[MakesAFolder()]])))
    assert not (tmp_path / "ran").exists()


def claiming(shape):
    return npy_header(repr({"descr": "<f8", "fortran_order": False, "shape": shape}) + "\n")


def with_sizes_of_2_gb():
    content = bytearray(altered())
    struct.pack_into("<II", content, content.index(b"PK\x01\x02") + 20, 2**31, 2**31)
    return content


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: altered(points=claiming((10**9, 2)) + bytes(80)), "80 bytes, which do not make"),
        (lambda: altered(points=claiming((-5, -2)) + bytes(80)), "not a plain array"),
        (lambda: altered(points=claiming((0, 10**9))), "boxsize has 2"),
        (lambda: altered(points=claiming((10**9, 0)), boxsize=np.empty(0)), "no columns"),
        (lambda: altered(zipfile.ZIP_DEFLATED, points=np.zeros((10**6, 2))), "compressed"),
        (with_sizes_of_2_gb, "does not lie within the file"),
    ],
)
def test_claimed_sizes_are_not_allocated(load, content, message):
    content = content()
    load(GOOD)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            load(content)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


def test_high_row_numbers_take_no_memory(load):
    index = load(altered(rows_issued=2**60))
    index.remove([0, index.add([0, 0.5]), 2])
    assert index.knn([0, 0]).indices.tolist() == [5]
    with pytest.raises(MemoryError, match="rows ever issued"):
        index.knn()


def test_a_pickle_of_a_newer_format():
    with mock.patch.multiple(format_module, FORMAT=3, FORMAT_1_METRICS=[]):
        newer = pickle.dumps(Index([[0]]))
    with pytest.raises(ValueError, match=r"cannot unpickle.*format 3.*upgrade knnfast"):
        pickle.loads(newer)
