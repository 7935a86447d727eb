import numpy as np
import pytest

from knnfast import _select, reference, select_k
from knnfast._core import base
from knnfast._engines import long_lines
from tests.awkward import instruction_set

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["float16", "float32", "float64", "bool", *INTEGERS]


def extremes(dtype):
    if dtype.kind == "f":
        info = np.finfo(dtype)
        values = np.array([0, info.smallest_subnormal, 1, info.max, np.inf, np.nan], dtype)
        least_nan = (values[4:5].view(f"u{dtype.itemsize}") + 1).view(dtype)
        return np.concatenate([values, -values, least_nan])
    info = np.iinfo(dtype)
    return np.array([info.min, info.min + 1, 0, 1, info.max // 2, info.max - 1, info.max], dtype)


def awkward_lines(dtype, length, rng):
    """A line of each kind that could mislead a bound, a key or a tie."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random((4, length)) < [[0], [0.02], [0.5], [1]]
    any_bits = np.frombuffer(rng.bytes(length * dtype.itemsize), dtype)
    bits = any_bits.view(f"u{dtype.itemsize}")
    neighbours = (bits[:1] ^ (bits % 64)).view(dtype)
    some_low_bits = (bits[:1] ^ (bits >> 4 * dtype.itemsize - 2)).view(dtype)
    special = extremes(dtype)
    lines = [any_bits, neighbours, some_low_bits, np.sort(any_bits), np.sort(any_bits)[::-1]]
    lines += [rng.choice(special, length), np.repeat(rng.choice(special), length)]
    lines += [np.resize(np.sort(any_bits[:16]), length), rng.integers(0, 100, length).astype(dtype)]
    lines += [np.where(rng.random(length) < 0.99, special[-1], any_bits)]
    return np.stack(lines)


def stable_order(array, largest):
    if not largest:
        return np.argsort(array, axis=-1, kind="stable")
    return np.argsort(-array if array.dtype.kind == "f" else ~array, axis=-1, kind="stable")


def assert_selects(array, ks, largest, **options):
    order, before = stable_order(array, largest), array.tobytes()
    for k in ks:
        values, indices = select_k(array, k, largest=largest, **options)
        np.testing.assert_array_equal(indices, order[..., :k], strict=True, err_msg=f"k={k}")
        assert values.dtype == array.dtype
        assert values.tobytes() == np.take_along_axis(array, indices, -1).tobytes()
    assert array.tobytes() == before


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_equals_the_reference(dtype, largest):
    for line in awkward_lines(dtype, 150, np.random.default_rng(0)):
        expected = reference.select_k(line.tolist(), 40, largest)[1]
        assert select_k(line, 40, largest=largest).indices.tolist() == expected


@pytest.mark.parametrize("target", base.TARGETS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_is_the_start_of_a_stable_sort(dtype, target):
    rng = np.random.default_rng(1)
    with instruction_set(target):
        for length in 1, 2, 7, 15, 16, 17, 32, 33, 48, 64, 65, 128, 257, 1000, 5003:
            ks = {1, 2, 5, 16, 17, 33, 100, length // 5 + 1, length // 2 + 1, length}
            for largest in False, True:
                lines = awkward_lines(dtype, length, rng)
                # Short lines are taken across the lanes only if there are many.
                batches = (
                    [np.tile(lines, (2, 1)), lines[:5], lines[5:]] if length <= 128 else [lines]
                )
                for batch in batches:
                    assert_selects(batch, [k for k in ks if k <= length], largest)


@pytest.fixture
def short_segments(monkeypatch):
    """Take the path of long lines at a length that is quick to check."""
    monkeypatch.setattr(_select, "LONGEST_WHOLE_LINE", 500)
    monkeypatch.setattr(long_lines, "SEGMENT", 500)
    monkeypatch.setattr(long_lines, "RUN", 200)
    monkeypatch.setattr(long_lines, "SAMPLED_EVERY", 8)


@pytest.mark.usefixtures("short_segments")
@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "int64"])
@pytest.mark.parametrize("margin", [4, 0], ids=["usual bound", "bound that often fails"])
def test_long_lines_are_merged_from_segments(monkeypatch, dtype, margin):
    monkeypatch.setattr(long_lines, "MARGIN", margin)
    lines = awkward_lines(dtype, 3001, np.random.default_rng(2))
    assert_selects(lines, [1, 7, 100, 1500, 3001], False)
    assert_selects(lines[:, ::-1], [3, 600], True)


@pytest.mark.usefixtures("short_segments")
@pytest.mark.parametrize("k", [3, 600])
@pytest.mark.parametrize("bound", [(-(2**63), 0), long_lines.NO_BOUND], ids=["low", "high"])
def test_a_bound_that_misses_leaves_work_in_proportion(monkeypatch, k, bound):
    read, sorted_counts = [], []
    candidates, sort = long_lines._candidates, long_lines._sorted
    monkeypatch.setattr(long_lines, "_sampled_bound", lambda *_: bound)
    monkeypatch.setattr(
        long_lines, "_candidates", lambda *a: read.append(len(a[0])) or candidates(*a)
    )
    monkeypatch.setattr(
        long_lines, "_sorted", lambda *a: sorted_counts.append(len(a[0][0])) or sort(*a)
    )
    for line in awkward_lines("float64", 20_001, np.random.default_rng(2)):
        read.clear()
        assert_selects(line, [k], False)
        assert sum(read) <= 3 * len(line)
    assert max(sorted_counts) <= 2 * k + 32


@pytest.mark.parametrize("shape", [(2_200_001,), (40, 20_000), (50_000, 12)])
def test_threads_do_not_change_the_answer(shape):
    array = np.random.default_rng(3).integers(-30_000, 30_000, shape, "int16")
    assert_selects(array, [10, shape[-1] // 3], False, workers=3)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", ">f8", "<i8"])
@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
def test_any_axis_of_any_layout(dtype, axis):
    block = np.random.default_rng(4).integers(0, 200, (21, 70, 38)).astype(dtype)
    unaligned = np.frombuffer(b"\0" + block.tobytes(), dtype, offset=1).reshape(block.shape)
    repeated = np.broadcast_to(block[:, :1], block.shape)
    layouts = block, block.T, block[::-1, ::2, ::-3], block[2:, :, 3:9], unaligned, repeated
    for array in layouts:
        values, indices = select_k(array, 4, axis)
        expected = np.argsort(array, axis, kind="stable").take(range(4), axis)
        np.testing.assert_array_equal(indices, expected, strict=True)
        np.testing.assert_array_equal(
            values, np.take_along_axis(array, expected, axis), strict=True
        )


def test_no_lines_give_an_empty_selection():
    values, indices = select_k(np.empty((0, 5), "float32"), 2)
    assert (values.shape, values.dtype, indices.shape) == ((0, 2), np.float32, (0, 2))


@pytest.mark.skipif(np.dtype(np.longdouble).itemsize == 8, reason="long double is float64 here")
def test_wider_floats_are_refused_not_rounded():
    with pytest.raises(TypeError, match="up to 64 bits"):
        select_k(np.ones(3, np.longdouble), 1)


def test_a_list_of_large_floats_is_floats():
    assert select_k([np.inf, 1e300, 2.5], 3).indices.tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("array", "options", "error", "message"),
    [
        ([1, 2], {"k": 0}, ValueError, "k must be at least 1"),
        ([1, 2], {"k": 3}, ValueError, "k is 3, but the axis has only 2"),
        ([], {}, ValueError, "only 0 values"),
        ([1, 2], {"k": 1.0}, TypeError, "k must be an integer"),
        ([1, 2], {"axis": 1}, np.exceptions.AxisError, "axis 1 is out of bounds"),
        ([1, 2], {"axis": None}, TypeError, "axis must be an integer"),
        (3.0, {}, np.exceptions.AxisError, "dimension 0"),
        ([1, 2], {"largest": "no"}, TypeError, "largest must be True or False"),
        ([1, 2], {"workers": 0}, ValueError, "workers must be at least 1"),
        (np.array([1j]), {}, TypeError, "complex"),
        (["a"], {}, TypeError, "real numbers"),
        ([2**60 + 1, 2**60, 0.5], {}, ValueError, "cannot hold exactly"),
        (np.ma.array([1, 2], mask=[0, 1]), {}, ValueError, "masked value"),
        (np.broadcast_to(1, 2**31), {}, ValueError, "the limit is 2,147,483,647"),
    ],
)
def test_bad_input_is_refused(array, options, error, message):
    with pytest.raises(error, match=message):
        select_k(array, **{"k": 1, **options})
