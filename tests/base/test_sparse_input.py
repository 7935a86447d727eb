"""Any sparse matrix becomes the rows of its dense form, or gets a clear error."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import knnfast
from knnfast._base.sparse import SparseRows
from knnfast._base.sparse_input import as_sparse

DENSE = np.array([[0, 2.0, 0, -1], [0, 0, 0, 0], [3, 0, 5, 0], [0, 0, 0, 0]])


def assert_holds(rows, dense):
    expected = SparseRows.of(np.ascontiguousarray(dense, rows.dtype))
    for field in "offsets", "columns", "values":
        assert getattr(rows, field).tolist() == getattr(expected, field).tolist()
    assert np.array_equal(np.asarray(rows), dense)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
def test_every_format(form, kind):
    assert_holds(as_sparse(getattr(sparse, f"{form}_{kind}")(DENSE), "data"), DENSE)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [bool, "int8", "int64", "float32", "float64", "longdouble"])
@pytest.mark.parametrize("index_dtype", ["int32", "int64"])
def test_unsorted_repeated_and_zero_entries(dtype, index_dtype):
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, 3, 0, 900, 40, 1, 0], dtype=index_dtype)
    columns = rng.integers(0, 60, offsets[-1], index_dtype)
    values = (rng.uniform(-99, 99, offsets[-1]) * rng.integers(0, 2, offsets[-1])).astype(dtype)
    by_row = sparse.csr_array((values, columns, offsets), (6, 60))
    for matrix in by_row, by_row.T, by_row.tocoo(), by_row.tocoo().T:
        before = pickle.dumps(matrix)
        rows = as_sparse(matrix, "data")
        assert pickle.dumps(matrix) == before
        assert_holds(rows, matrix.toarray().astype(rows.dtype))


def test_an_index_keeps_its_own_copy():
    matrix = sparse.csr_array(DENSE)
    index = knnfast.Index(matrix)
    for each in matrix, index.data:
        each.data[:], each.indices[:], each.indptr[:] = 7, 0, 0
    assert np.array_equal(index.data.toarray(), DENSE)


@pytest.mark.parametrize(
    ("form", "field", "value", "message"),
    [
        ("csr", "indices", [1, 4, 0, 2], "has 4 columns, but a value in column 4"),
        ("csr", "indices", [1, -1, 0, 2], "a value in column -1"),
        ("csr", "indices", [1, 2**32, 0, 2], "a value in column 4,294,967,296"),
        ("csr", "indices", [1.0, 3, 0, 2], "column indices have dtype float64"),
        ("csr", "indices", [1, 3], r"indices has shape \(2,\), but data has \(4,\)"),
        ("csr", "indptr", [0, 2, 4], "indptr has 3 entries in place of 5"),
        ("csr", "indptr", [0, 3, 2, 4, 4], "never fall"),
        ("csr", "indptr", [1, 2, 2, 4, 4], "start at 0"),
        ("csr", "indptr", [0, 2, 2, 4, 9], "indptr ends at 9, but there are 4"),
        ("csc", "indices", [2, 0, 9, 0], "has 4 rows, but a value in row 9"),
        ("coo", "data", [1.0], "differ in number"),
    ],
)
def test_a_malformed_matrix_is_refused(form, field, value, message):
    matrix = sparse.csr_array(DENSE).asformat(form)
    setattr(matrix, field, np.array(value))
    with pytest.raises(ValueError, match=f"^queries is a malformed sparse matrix: .*{message}"):
        knnfast.knn(DENSE, matrix)


@pytest.mark.parametrize(
    ("matrix", "error", "message"),
    [
        (np.where(DENSE == 5, np.nan, DENSE), ValueError, "has NaN in row 2, column 2"),
        (np.where(DENSE == 3, np.inf, DENSE), ValueError, "infinite value in row 2, column 0"),
        ([[1, 0], [0, 2**53 + 1]], ValueError, "cannot hold exactly in row 1, column 1"),
        (DENSE * 1j, TypeError, "is complex"),
        (DENSE[0], ValueError, "must be 2-D"),
        ((2, 2, 2), ValueError, "must be 2-D"),
        ((2, 0), ValueError, "has no columns"),
        ((2, 2**31), ValueError, "columns, but the limit is 2,147,483,647"),
    ],
)
def test_bad_values_and_shapes_are_named(matrix, error, message):
    with pytest.raises(error, match=f"^data .*{message}"):
        knnfast.Index(sparse.coo_array(matrix))


def test_frames():
    frame = pd.DataFrame(DENSE, columns=list("abcd")).astype(
        {"a": pd.SparseDtype(int, 0), "b": pd.SparseDtype(bool), "c": pd.SparseDtype(float, 0)}
    )
    assert_holds(as_sparse(frame, "data"), np.asarray(frame, float))
    assert knnfast.knn(frame, frame[list("dcba")]).indices.tolist() == [[0], [1], [2], [1]]
    assert as_sparse(pd.DataFrame(DENSE).astype(pd.SparseDtype(float, 2)), "data") is None
    with pytest.raises(ValueError, match="NaN in row 0, column 3"):
        knnfast.Index(frame.assign(d=np.nan))


def test_neither_library_is_imported():
    code = "import sys, knnfast; assert not {'scipy', 'pandas'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
