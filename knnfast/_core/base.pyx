"""What every binding shares: the target, arrays as pointers, and a metric and a request."""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_FORMAT,
    PyBUF_SIMPLE,
    PyBUF_STRIDES,
    PyBuffer_FillInfo,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.bytearray cimport PyByteArray_FromStringAndSize
from libc.math cimport INFINITY, fabs

from numpy import array as new_array, dtype as dtype_of, empty, float32, frombuffer, integer, intp
from numpy import ndarray, uint8, zeros


cdef extern from "platform/cpu.h" nogil:
    const char *TARGET_NAMES
    int best_target()


cdef extern from "collect/request.h" nogil:
    const char *POWER_NAMES
    const char *ROOT_NAMES
    const char *GOAL_NAMES
    const char *SKIP_NAMES


cdef extern from "metric/points.h" nogil:
    ctypedef void (*placing_function)(const Points *, size_t, size_t, double *) noexcept
    double coordinate(const Points *, size_t, size_t)
    placing_function unit_vectors_on(int target)
    placing_function sphere_vectors_on(int target)


class SuspectData(Exception):
    """A scan of unchecked data met a sum that is not finite."""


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
    WORTH_HUGE_PAGES = 1 << 20  # which NumPy asks for


cdef class Memory:
    """A buffer that is several times quicker to make than an array. A slice of it is an array."""

    cdef object owner
    cdef char *start
    cdef size_t size

    def __getbuffer__(self, Py_buffer *view, int flags):
        PyBuffer_FillInfo(view, self, self.start, self.size, False, flags)

    def __getitem__(self, span):
        return frombuffer(self, uint8)[span]


cdef object aligned(size_t size):
    """Bytes that start a cache line, with room for a vector to overhang them."""
    cdef Memory memory = Memory.__new__(Memory)
    memory.size, size = size + CACHE_LINE, size + 2 * CACHE_LINE
    memory.owner = (
        PyByteArray_FromStringAndSize(NULL, size) if size < WORTH_HUGE_PAGES else empty(size, uint8)
    )
    memory.start = <char *>address(memory.owner)
    memory.start += -<size_t>memory.start % CACHE_LINE
    return memory


cdef bint read_dtype(const Py_buffer *view, Dtype *dtype) noexcept:
    """Whether the kernels have the buffer's dtype, aligned and in native byte order."""
    cdef char code = 0 if view.format[1] else view.format[0]
    if code == b"d":
        dtype[0] = FLOAT64
    elif code == b"f":
        dtype[0] = FLOAT32
    elif code == b"e":
        dtype[0] = FLOAT16
    elif code == b"B":
        dtype[0] = UINT8
    else:
        return False
    return True


cdef Points points_of(array) except *:
    """The points of a checked matrix that the caller keeps alive."""
    cdef Py_buffer view
    cdef Points points
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    cdef bint readable = view.ndim == 2 and read_dtype(&view, &points.dtype)
    if readable:
        points.values, points.rows = view.buf, NULL
        points.count, points.dims = view.shape[0], view.shape[1]
    PyBuffer_Release(&view)
    if not readable:
        raise TypeError(f"the kernels cannot read {array.ndim}-D points of dtype {array.dtype}")
    return points


cdef dict numbered(const char *names):
    """The values of a C enum by their names, in lower case. An unknown name is a KeyError."""
    return {name: value for value, name in enumerate(names.decode().lower().split())}


cdef dict POWERS = numbered(POWER_NAMES), ROOTS = numbered(ROOT_NAMES)
cdef dict GOALS = numbered(GOAL_NAMES), SKIPS = numbered(SKIP_NAMES)


cdef int check(Status status) except -1:
    if status == OUT_OF_MEMORY:
        raise MemoryError("not enough memory for the search's working buffers")
    if status == DISTANCE_OVERFLOW:
        raise OverflowError(TOO_FAR)
    if status == INPUT_CHANGED:
        raise RuntimeError("the queries, radii or mask were changed during the search")
    if status == SUSPECT_DATA:
        raise SuspectData
    assert status == SUCCESS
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


cdef class Metric:
    """A metric's record, with its parameters."""

    def __init__(self, definition, double p, size_t dims, periods=None):
        self.definition, self.name = definition, definition.name
        self.p, self.dims, self.periods = p, dims, periods
        power, root = definition.formula(p)
        self.c.power, self.c.root = <Power><int>POWERS[power], <Root><int>ROOTS[root]
        self.c.p, self.c.dims = p, dims
        self.c.periods = <const double *>address(periods)
        self.c.directions = definition.directions
        self.c.sphere_radius = definition.params.get("radius", 1.0)
        self.tree_takes_raw_points = not (definition.place or definition.check or definition.engine)
        self.scan_takes_raw_points = self.tree_takes_raw_points or definition.directions


cdef class Request:
    """collect/request.h explains the fields. This keeps the arrays alive."""

    def __init__(
        self, str goal, Metric metric not None, *, radii, mask, str skip, indices, distances
    ):
        self.arguments = metric, radii, mask, indices, distances
        self.c.goal, self.c.skip = <Goal><int>GOALS[goal], <Skip><int>SKIPS[skip]
        self.c.metric = metric.c
        self.c.k = indices.shape[1] if self.c.goal == NEAREST else 0
        if isinstance(radii, float):
            self.radius = radii
            self.c.radii, self.c.radius_step = &self.radius, 0
        else:
            self.c.radii, self.c.radius_step = <const double *>address(radii), 1
        self.c.mask = <const uint8_t *>address(mask)
        self.c.distances = <double *>address(distances)
        self.c.indices = <intptr_t *>address(indices)


cdef enum:
    FEW_RESULTS = 8192

cdef double NO_RADIUS = INFINITY, EXACT_BELOW = 2.0**53
cdef object F64 = dtype_of("float64"), F32 = dtype_of("float32"), INTP = dtype_of(intp)


cdef class SmallSearch:
    """A request for the nearest rows to a few queries, and the arrays that it fills."""


cdef bint plain_numbers(values, size_t dims) except -1:
    """Whether these are the coordinates of a point, and float64 holds them exactly."""
    if (type(values) is not list and type(values) is not tuple) or <size_t>len(values) != dims:
        return False
    for value in values:
        if isinstance(value, float) or type(value) is float32:
            continue
        if type(value) is not int and not (isinstance(value, integer) and value.dtype.kind != "m"):
            return False
        if not -2**53 < int(value) < 2**53:
            return False
    return True


cpdef as_few_floats(queries, size_t dims):
    """An array of floats that equals the queries, if they are few and it is quick to make."""
    if type(queries) is ndarray:
        kind = queries.dtype
        if kind is F64 or kind is F32:
            return queries
        if kind.kind not in "iu" or not 0 < queries.size <= FEW_RESULTS:
            return None
        floats = queries.astype(F64, "C")
        return floats if all_exact(<const double *>address(floats), floats.size) else None
    if plain_numbers(queries, dims):
        return new_array(queries, F64)
    is_one = type(queries) is list and len(queries) == 1 and plain_numbers(queries[0], dims)
    return new_array(queries, F64) if is_one else None


cdef bint all_exact(const double *integers, size_t count) noexcept:
    cdef size_t i
    for i in range(count):
        if fabs(integers[i]) >= EXACT_BELOW:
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
    Metric metric, queries, k, size_t rows, size_t dims, size_t most_queries=64
):
    """The short way in for a call whose checks would cost more than its search.

    It gives None for anything that needs converting, wrapping or an error message. The caller
    sees to it that the metric takes raw points.
    """
    if type(k) is not int or not 0 < k <= rows or k > FEW_RESULTS:
        return None
    queries = as_few_floats(queries, dims)
    if queries is None:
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
    points.values, points.dtype = view.buf, FLOAT64 if view.itemsize == 8 else FLOAT32
    points.count, points.dims, points.rows = view.shape[0] if ndim == 2 else 1, dims, NULL
    PyBuffer_Release(&view)
    if not usable or points.count > most_queries or points.count * <size_t>k > FEW_RESULTS:
        return None
    if not contiguous:
        queries = queries.copy()
        points.values = address(queries)
    if not all_finite_on(current_target)(&points, 0, points.count):
        return None
    if metric.c.periods and not inside_box(&points, metric.c.periods):
        return None

    cdef SmallSearch search = SmallSearch.__new__(SmallSearch)  # its request starts as zeros
    shape = k if ndim == 1 else (points.count, k)
    distances, indices = search.found = empty(shape), empty(shape, INTP)
    search.given, search.queries = queries, points
    search.request.goal, search.request.metric, search.request.k = NEAREST, metric.c, k
    search.request.radii = &NO_RADIUS
    search.request.distances = <double *>address(distances)
    search.request.indices = <intptr_t *>address(indices)
    return search
