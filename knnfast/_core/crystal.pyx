# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Atoms in a periodic cell: their images near the cell, and the bonds to those.

Atoms are wrapped into the cell, where each has its *home* image. Images are numbered in the order
of (atom, shift). Their points only steer: a bond is measured from the positions as they were given.
"""

cimport cython
from libc.math cimport ceil, fabs, floor, sqrt
from libc.stdint cimport int32_t, intptr_t

import numpy as np

from knnfast._core.base cimport address


cdef extern from "platform/compiler.h" nogil:
    void PREFETCH(const void *address)


cdef enum:
    AXES = 3  # any that the positions lack are 0 and not periodic
    BONDS_AHEAD = 16
    MOST_CELLS_AWAY = 1 << 29  # so that the shift between any two atoms fits in 32 bits

# Lengths are squared as they are, so they keep this far from the ends of float64's range.
cdef double LARGEST_LENGTH = 1e100, SHORTEST_SIDE = 1e-100
# The squared volume of the cell, were its vectors of length 1. Fractions have errors of about
# 1e-16 over this, which their slack covers.
cdef double FLATTEST_CELL = 1e-9, FRACTION_SLACK = 1e-5
# As a share of the largest coordinate: many times what rounding can move an image.
cdef double POSITION_SLACK = 2.0**-44

DIMS_LIMIT = AXES


cdef struct Image:
    double position[AXES]  # of its atom
    int32_t shift[AXES]
    int32_t atom


cdef struct Columns:
    intptr_t *i
    intptr_t *j
    int32_t *shifts
    double *distances
    double *vectors


cdef inline double dot(const double *a, const double *b) noexcept nogil:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


cdef inline double across(const double *cell, const int32_t *shift, intptr_t axis) noexcept nogil:
    return shift[0] * cell[axis] + shift[1] * cell[AXES + axis] + shift[2] * cell[2 * AXES + axis]


cdef inline double write_bond(
    const double *cell, int dims, const Image *home, const Image *other, Columns out, intptr_t bond
) noexcept nogil:
    """The vector from j to i comes out as exactly minus that from i to j. Returns its length."""
    cdef int32_t shift[AXES]
    cdef double vector[AXES]
    shift[0] = other.shift[0] - home.shift[0]
    shift[1] = other.shift[1] - home.shift[1]
    shift[2] = other.shift[2] - home.shift[2]
    vector[0] = other.position[0] - home.position[0]
    vector[1] = other.position[1] - home.position[1]
    vector[2] = other.position[2] - home.position[2]
    if shift[0] | shift[1] | shift[2]:
        vector[0] += across(cell, shift, 0)
        vector[1] += across(cell, shift, 1)
        vector[2] += across(cell, shift, 2)
    out.shifts[bond * dims], out.vectors[bond * dims] = shift[0], vector[0]
    if dims > 1:
        out.shifts[bond * dims + 1], out.vectors[bond * dims + 1] = shift[1], vector[1]
    if dims > 2:
        out.shifts[bond * dims + 2], out.vectors[bond * dims + 2] = shift[2], vector[2]
    cdef double distance = sqrt(dot(vector, vector))
    out.i[bond], out.j[bond], out.distances[bond] = home.atom, other.atom, distance
    return distance


@cython.final
cdef class Crystal:
    """Checks the geometry and counts the images. ``place_images`` comes before the rest."""

    cdef const double *positions
    cdef intptr_t atoms, dims
    cdef bint periodic[AXES]
    cdef double cell[AXES * AXES]
    cdef double duals[AXES * AXES]  # a position's product with one is its fraction of that vector
    cdef double reaches[AXES]  # the most cells that a gap within the radius spans
    cdef Image *images
    cdef object given, memory
    cdef readonly double cutoff, radius  # a home finds within the one all that is within the other
    cdef readonly double count  # of images
    cdef readonly bint overshot  # whether a bond was written that is beyond the cutoff
    cdef readonly object points, homes

    def __init__(self, positions, cell, tuple periodic, double cutoff):
        self.given, self.positions = positions, <const double *>address(positions)
        self.atoms, self.dims = positions.shape
        cdef const double *vectors = <const double *>address(cell)
        cdef intptr_t along, axis
        for along in range(self.dims):
            self.periodic[along] = periodic[along]
            for axis in range(self.dims * self.periodic[along]):
                self.cell[along * AXES + axis] = vectors[along * self.dims + axis]
        cdef double extent = largest_of(self.positions, self.atoms * self.dims, "positions")
        cdef double side = largest_of(self.cell, AXES * AXES, "cell")
        for along in range(self.dims):
            if 0 < largest_of(self.cell + along * AXES, AXES, "cell") < SHORTEST_SIDE:
                raise ValueError(f"cell has a vector shorter than {SHORTEST_SIDE:g}; rescale it")
        self.set_duals()

        cdef double norms[AXES]
        for along in range(AXES):
            norms[along] = sqrt(dot(self.duals + along * AXES, self.duals + along * AXES))
        cdef double cells_away = 2 * extent * max(norms[0], norms[1], norms[2])
        if cells_away > MOST_CELLS_AWAY:
            raise ValueError(f"an atom is about {cells_away:.0e} cells away; wrap it nearer")
        self.cutoff = cutoff
        self.radius = cutoff + POSITION_SLACK * (extent + AXES * side * (cells_away + 1) + cutoff)
        for along in range(AXES):
            self.reaches[along] = (self.radius * norms[along] + 1) * (1 + FRACTION_SLACK) - 1
        self.count_images()

    cdef int set_duals(self) except -1:
        """Invert the Gram matrix of the vectors. Those that do not repeat stand apart in it."""
        cdef double gram[AXES][AXES]
        cdef double cofactors[AXES][AXES]
        cdef double units[AXES]
        cdef intptr_t a, b, axis
        for a in range(AXES):
            units[a] = 1 / sqrt(dot(self.cell + a * AXES, self.cell + a * AXES))
            units[a] = units[a] if self.periodic[a] else 0
        for a in range(AXES):
            for b in range(AXES):
                gram[a][b] = dot(self.cell + a * AXES, self.cell + b * AXES) * units[a] * units[b]
            gram[a][a] += not self.periodic[a]
        for a in range(AXES):
            for b in range(AXES):
                cofactors[a][b] = (
                    gram[(a + 1) % AXES][(b + 1) % AXES] * gram[(a + 2) % AXES][(b + 2) % AXES]
                    - gram[(a + 1) % AXES][(b + 2) % AXES] * gram[(a + 2) % AXES][(b + 1) % AXES]
                )
        cdef double determinant = dot(gram[0], cofactors[0])
        if not determinant > FLATTEST_CELL:
            raise ValueError(
                "cell is singular: its periodic vectors are zero or linearly dependent; set "
                "periodic to False for an axis that has no vector"
            )
        for a in range(AXES):
            for b in range(AXES):
                for axis in range(AXES):
                    self.duals[a * AXES + axis] += (
                        cofactors[a][b] / determinant * units[a] * units[b]
                    ) * self.cell[b * AXES + axis]
        return 0

    cdef double span_of(self, intptr_t atom, Image *home, double *low, double *high) noexcept nogil:
        """The atom's home, the least and the greatest shift of its images, and their number."""
        cdef intptr_t axis
        cdef double fraction, count = 1
        for axis in range(AXES):
            home.position[axis] = self.positions[atom * self.dims + axis] if axis < self.dims else 0
        home.atom = <int32_t>atom
        for axis in range(AXES):
            low[axis] = high[axis] = home.shift[axis] = 0
            if self.periodic[axis]:
                fraction = dot(home.position, self.duals + axis * AXES)
                home.shift[axis] = -<int32_t>floor(fraction)
                low[axis] = ceil(-self.reaches[axis] - fraction)
                high[axis] = floor(1 + self.reaches[axis] - fraction)
                count *= high[axis] - low[axis] + 1
        return count

    cdef void count_images(self) noexcept nogil:
        cdef Image home
        cdef double low[AXES]
        cdef double high[AXES]
        cdef intptr_t atom
        for atom in range(self.atoms):
            self.count += self.span_of(atom, &home, low, high)

    def place_images(self):
        cdef intptr_t count = <intptr_t>self.count, dims = self.dims, atom, axis, number = 0
        self.memory = np.empty(count * <intptr_t>sizeof(Image), np.uint8)
        self.points, self.homes = np.empty((count, dims)), np.empty(self.atoms, np.intp)
        self.images = <Image *>address(self.memory)
        cdef double *points = <double *>address(self.points)
        cdef intptr_t *homes = <intptr_t *>address(self.homes)
        cdef Image home, image
        cdef double low[AXES]
        cdef double high[AXES]
        cdef int32_t a, b, c
        with nogil:
            for atom in range(self.atoms):
                self.span_of(atom, &home, low, high)
                image = home
                for a in range(<int32_t>low[0], <int32_t>high[0] + 1):
                    for b in range(<int32_t>low[1], <int32_t>high[1] + 1):
                        for c in range(<int32_t>low[2], <int32_t>high[2] + 1):
                            if a == home.shift[0] and b == home.shift[1] and c == home.shift[2]:
                                homes[atom] = number
                            image.shift[0], image.shift[1], image.shift[2] = a, b, c
                            self.images[number] = image
                            for axis in range(dims):
                                points[number * dims + axis] = (
                                    image.position[axis] + across(self.cell, image.shift, axis)
                                )
                            number += 1

    def near_images(self, bint half):
        """As a search of the images from their homes, for a crystal too small to repay a tree."""
        cdef intptr_t count = <intptr_t>self.count, dims = self.dims, atom, image, axis, found = 0
        offsets, rows = np.empty(self.atoms + 1, np.intp), np.empty(self.atoms * count, np.intp)
        cdef intptr_t *starts = <intptr_t *>address(offsets)
        cdef intptr_t *near = <intptr_t *>address(rows)
        cdef const double *points = <const double *>address(self.points)
        cdef const intptr_t *homes = <const intptr_t *>address(self.homes)
        cdef double gap, total, bound = self.radius * self.radius
        for atom in range(self.atoms):
            starts[atom] = found
            for image in range(homes[atom] if half else 0, count):
                total = 0
                for axis in range(dims):
                    gap = points[image * dims + axis] - points[homes[atom] * dims + axis]
                    total += gap * gap
                near[found] = image
                found += (total <= bound) & (image != homes[atom])
        starts[self.atoms] = found
        return offsets, rows[:found].copy()

    def write_bonds(self, offsets, columns, intptr_t start, intptr_t stop):
        """Turn the images in the column ``j``, which some atoms found, into their bonds."""
        cdef Columns out = Columns(
            i=<intptr_t *>address(columns.i),
            j=<intptr_t *>address(columns.j),
            shifts=<int32_t *>address(columns.shifts),
            distances=<double *>address(columns.distances),
            vectors=<double *>address(columns.vectors),
        )
        cdef const intptr_t *starts = <const intptr_t *>address(offsets)
        cdef const intptr_t *homes = <const intptr_t *>address(self.homes)
        cdef const Image *images = self.images
        cdef const Image *other
        cdef const Image *later
        cdef double[AXES * AXES] cell = self.cell  # a copy that the columns cannot alias
        cdef Image home
        cdef intptr_t atom, bond, dims = self.dims, last = starts[stop] - 1
        cdef double distance, longest = 0
        with nogil:
            for atom in range(start, stop):
                home = images[homes[atom]]
                for bond in range(starts[atom], starts[atom + 1]):
                    later = images + out.j[min(bond + BONDS_AHEAD, last)]
                    PREFETCH(later)
                    PREFETCH(&later.atom)
                    other = images + out.j[bond]
                    if dims == AXES:  # a constant, which spares it two branches
                        distance = write_bond(cell, AXES, &home, other, out, bond)
                    else:
                        distance = write_bond(cell, dims, &home, other, out, bond)
                    longest = max(longest, distance)
        if longest > self.cutoff:
            self.overshot = True


cdef double largest_of(const double *values, intptr_t count, str name) except -1:
    cdef double largest = 0
    cdef intptr_t i
    for i in range(count):
        largest = max(largest, fabs(values[i]))
    if largest > LARGEST_LENGTH:
        raise ValueError(f"{name} has {largest:g}, but the limit is {LARGEST_LENGTH:g}; rescale it")
    return largest
