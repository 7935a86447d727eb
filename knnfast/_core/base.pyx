"""What every binding shares: the target, arrays as pointers, and a search's request."""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_SIMPLE,
    PyBUF_STRIDES,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.math cimport INFINITY, floor

from numpy import array as new_array, dtype, empty, intp, ndarray, uint8, zeros


cdef extern from "platform/cpu.h" nogil:
    const char *TARGET_NAMES
    int best_target()


cdef extern from "metric/points.h" nogil:
    ctypedef void (*placing_function)(const Points *, size_t, size_t, double *) noexcept
    double coordinate(const Points *, size_t, size_t)
    placing_function unit_vectors_on(int target)
    placing_function sphere_vectors_on(int target)


TOO_FAR = "a distance is too large for float64; rescale the data"
# The targets that this CPU can run, slowest first.
TARGETS = tuple(TARGET_NAMES.decode().split()[:best_target() + 1])
cdef int current_target = best_target()


cdef int target() noexcept nogil:
    return current_target


def get_target():
    return TARGETS[current_target]


def set_target(str name):
    global current_target
    current_target = TARGETS.index(name)


cdef void *address(array) except? NULL:
    """The memory of a contiguous array that the caller keeps alive, or NULL for None."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    PyBuffer_Release(&view)
    return view.buf


cdef enum:
    CACHE_LINE = 64


cdef object aligned(size_t size):
    """Bytes that start a cache line, with room for a vector to overhang them."""
    memory = empty(size + 2 * CACHE_LINE, uint8)
    return memory[-<size_t>address(memory) % CACHE_LINE:]


cdef Points points_of(array) except *:
    """The points of a checked matrix that the caller keeps alive."""
    cdef Py_buffer view
    cdef Points points
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    points.values = view.buf
    points.dtype = (
        FLOAT64 if view.itemsize == 8
        else FLOAT32 if view.itemsize == 4
        else FLOAT16 if view.itemsize == 2
        else UINT8
    )
    points.count, points.dims = view.shape[0], view.shape[1]
    points.rows = NULL
    PyBuffer_Release(&view)
    return points


cdef int check(Status status) except -1:
    if status == OUT_OF_MEMORY:
        raise MemoryError("not enough memory for the search's working buffers")
    if status == DISTANCE_OVERFLOW:
        raise OverflowError(TOO_FAR)
    if status == INPUT_CHANGED:
        raise RuntimeError("the queries, radii or mask were changed during the search")
    return 0


def all_finite(array, size_t start, size_t stop):
    cdef Points points = points_of(array)
    cdef bint finite
    with nogil:
        finite = all_finite_on(current_target)(&points, start, stop)
    return finite


def zero_rows(array):
    """A mask of the rows that are all zeros, or None if there are none."""
    cdef Points points = points_of(array)
    cdef size_t row
    with nogil:
        row = next_zero_row_on(current_target)(&points, 0, points.count)
    if row == points.count:
        return None
    mask = zeros(points.count, bool)
    cdef uint8_t *is_zero = <uint8_t *>address(mask)
    with nogil:
        while row < points.count:
            is_zero[row] = True
            row = next_zero_row_on(current_target)(&points, row + 1, points.count)
    return mask


def place_on_sphere(array, bint from_angles, units, size_t start, size_t stop):
    """Write the unit vectors of some rows, which are directions or (latitude, longitude)."""
    cdef Points points = points_of(array)
    cdef double *out = <double *>address(units)
    with nogil:
        if from_angles:
            sphere_vectors_on(current_target)(&points, start, stop, out)
        else:
            unit_vectors_on(current_target)(&points, start, stop, out)


cdef class Measure:
    """A metric as the kernels take it."""

    def __init__(self, str name, double p, periods=None, size_t dims=0):
        self.name, self.p, self.periods = name, p, periods
        self.metric.p, self.metric.dims = p, dims
        self.metric.periods = <const double *>address(periods)
        if p == 1 or p == INFINITY:
            self.metric.power = ABSOLUTE if p == 1 else LARGEST
            self.metric.root = NO_ROOT
        elif p == 2:
            self.metric.power = SQUARE
            self.metric.root = (
                NO_ROOT if name == "sqeuclidean"
                else HALVED if name == "cosine"
                else ARC if name == "haversine"
                else SQUARE_ROOT
            )
        else:
            self.metric.power = WHOLE_POWER if p == floor(p) and p < 2.0**31 else REAL_POWER
            self.metric.root = PTH_ROOT


cdef class Search:
    """A request, with the arrays that it reads and fills. request.h explains the fields."""

    def __init__(
        self,
        str goal,
        Measure measure not None,
        indices,
        distances=None,
        size_t k=0,
        radii=INFINITY,
        mask=None,
        str skip=None,
        offsets=None,
        bint by_row=False,
    ):
        self.goal, self.measure, self.k, self.radii, self.mask = goal, measure, k, radii, mask
        self.distances, self.indices, self.offsets, self.skip = distances, indices, offsets, skip

        cdef Request *request = &self.request
        request.goal = NEAREST if goal == "nearest" else COUNT if goal == "count" else WITHIN
        request.metric = measure.metric
        request.k = k
        if isinstance(radii, float):
            self.radius = radii
            request.radii, request.radius_step = &self.radius, 0
        else:
            request.radii, request.radius_step = <const double *>address(radii), 1
        request.mask = <const uint8_t *>address(mask)
        request.skip = (
            SKIP_NOTHING if skip is None else SKIP_OWN_ROW if skip == "own" else SKIP_UP_TO_OWN_ROW
        )
        request.distances = <double *>address(distances)
        request.indices = <intptr_t *>address(indices)
        request.offsets = <const intptr_t *>address(offsets)
        request.by_row = self.by_row = by_row


cdef enum:
    FEW_RESULTS = 8192

cdef double NO_RADIUS = INFINITY
cdef object F64 = dtype("float64"), F32 = dtype("float32"), INTP = dtype(intp)


cdef class SmallSearch:
    """A request for the nearest rows to a few queries, and the arrays that it fills."""


cdef bint plain_numbers(values) except -1:
    for value in values:
        if not (isinstance(value, float) or (type(value) is int and -2**31 < value < 2**31)):
            return False
    return True


cdef bint inside_box(const Points *points, const double *periods) noexcept:
    cdef size_t row, axis
    for row in range(points.count):
        for axis in range(points.dims):
            if periods[axis] and not 0 <= coordinate(points, row, axis) < periods[axis]:
                return False
    return True


cdef SmallSearch small_search(
    Measure measure, queries, k, size_t rows, size_t dims, size_t most_queries=64
):
    """The short way in for a call whose checks would cost more than its search.

    It gives None for anything that needs converting, wrapping or an error message. Queries for
    cosine and haversine are not yet placed, nor checked for the metric.
    """
    if (type(queries) is list or type(queries) is tuple) and <size_t>len(queries) == dims:
        queries = new_array(queries, F64) if plain_numbers(queries) else None
    if type(queries) is not ndarray or type(k) is not int or not 0 < k <= rows or k > FEW_RESULTS:
        return None
    kind = queries.dtype
    if kind is not F64 and kind is not F32:
        return None

    cdef Py_buffer view
    cdef Points points
    PyObject_GetBuffer(queries, &view, PyBUF_STRIDES)
    cdef int ndim = view.ndim
    cdef bint usable = (
        1 <= ndim <= 2
        and <size_t>view.shape[ndim - 1] == dims
        and <size_t>view.buf % view.itemsize == 0
    )
    cdef bint contiguous = PyBuffer_IsContiguous(&view, b"C")
    points.values, points.dtype = view.buf, FLOAT64 if kind is F64 else FLOAT32
    points.count, points.dims, points.rows = view.shape[0] if ndim == 2 else 1, dims, NULL
    PyBuffer_Release(&view)
    if not usable or points.count > most_queries or points.count * <size_t>k > FEW_RESULTS:
        return None
    if not contiguous:
        queries = queries.copy()
        points.values = address(queries)
    if not all_finite_on(current_target)(&points, 0, points.count):
        return None
    if measure.metric.periods and not inside_box(&points, measure.metric.periods):
        return None

    cdef SmallSearch search = SmallSearch.__new__(SmallSearch)  # its request starts as zeros
    shape = k if ndim == 1 else (points.count, k)
    distances, indices = search.found = empty(shape), empty(shape, INTP)
    search.given, search.queries = queries, points
    search.request.goal, search.request.metric, search.request.k = NEAREST, measure.metric, k
    search.request.radii = &NO_RADIUS
    search.request.distances = <double *>address(distances)
    search.request.indices = <intptr_t *>address(indices)
    return search
