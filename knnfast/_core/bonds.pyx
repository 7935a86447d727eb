# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Writing a neighbour list from the images that each atom found. _base/lattice.py makes those."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, intptr_t

from knnfast._core.base cimport address


cdef struct Lattice:
    const double *positions
    const double *cell
    const int32_t *atoms
    const int32_t *shifts
    const intptr_t *homes


cdef struct Columns:
    intptr_t *i
    intptr_t *j
    int32_t *shifts
    double *distances
    double *vectors


cdef enum:
    MOST_DIMS = 3


DIMS_LIMIT = MOST_DIMS


cdef inline void write_bond(
    Lattice lattice, size_t dims, size_t atom, size_t image, Columns out, size_t place
) noexcept nogil:
    """The vector from j to i comes out as exactly minus that from i to j."""
    cdef size_t other = lattice.atoms[image], home = lattice.homes[atom], axis, along
    cdef double cells[MOST_DIMS]
    cdef double across, gap, total = 0
    cdef int32_t shift
    for axis in range(dims):
        shift = lattice.shifts[image * dims + axis] - lattice.shifts[home * dims + axis]
        cells[axis] = out.shifts[place * dims + axis] = shift
    for axis in range(dims):
        across = 0
        for along in range(dims):
            across += cells[along] * lattice.cell[along * dims + axis]
        gap = lattice.positions[other * dims + axis] - lattice.positions[atom * dims + axis]
        gap += across
        out.vectors[place * dims + axis] = gap
        total += gap * gap
    out.i[place], out.j[place], out.distances[place] = atom, other, sqrt(total)


cdef class Bonds:
    """The images that a run of atoms found, ascending, and the columns to write them to.

    An atom passes over its own home. In a ``half`` list it passes over the images before that too.
    """

    cdef Lattice lattice
    cdef size_t dims, first_atom
    cdef bint half
    cdef const intptr_t[::1] offsets, found
    cdef tuple arrays

    def __init__(self, positions, cell, images, hits, *, size_t first_atom, bint half):
        self.arrays = positions, cell, images
        self.dims, self.first_atom, self.half = positions.shape[1], first_atom, half
        self.offsets, self.found = hits.offsets, hits.indices
        self.lattice.positions = <const double *>address(positions)
        self.lattice.cell = <const double *>address(cell)
        self.lattice.atoms = <const int32_t *>address(images.atoms)
        self.lattice.shifts = <const int32_t *>address(images.shifts)
        self.lattice.homes = <const intptr_t *>address(images.homes)

    cdef inline bint is_listed(self, size_t query, intptr_t image) noexcept nogil:
        cdef intptr_t home = self.lattice.homes[self.first_atom + query]
        return image > home if self.half else image != home

    def count(self, intptr_t[::1] counts):
        cdef intptr_t query, hit, listed
        with nogil:
            for query in range(counts.shape[0]):
                listed = 0
                for hit in range(self.offsets[query], self.offsets[query + 1]):
                    listed += self.is_listed(query, self.found[hit])
                counts[query] = listed

    def write(self, columns, const intptr_t[::1] places, size_t start, size_t stop):
        cdef Columns out = Columns(
            i=<intptr_t *>address(columns.i),
            j=<intptr_t *>address(columns.j),
            shifts=<int32_t *>address(columns.shifts),
            distances=<double *>address(columns.distances),
            vectors=<double *>address(columns.vectors),
        )
        cdef Lattice lattice = self.lattice
        cdef size_t query, atom, place, image
        cdef intptr_t hit
        with nogil:
            for query in range(start, stop):
                atom, place = self.first_atom + query, places[query]
                for hit in range(self.offsets[query], self.offsets[query + 1]):
                    image = self.found[hit]
                    if not self.is_listed(query, image):
                        continue
                    if self.dims == MOST_DIMS:  # a constant, so that the loops unroll
                        write_bond(lattice, MOST_DIMS, atom, image, out, place)
                    else:
                        write_bond(lattice, self.dims, atom, image, out, place)
                    place += 1
