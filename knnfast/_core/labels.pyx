# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Grouping labels, or any other items, that have the same bytes, in one pass."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy

import numpy as np


cdef enum:
    FIRST_BITS = 10
    BETWEEN_SIGNAL_CHECKS = 1 << 16

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio: Fibonacci hashing


cdef inline uint32_t word_at(const uint8_t *label, size_t size, size_t offset) noexcept:
    cdef uint32_t word = 0
    if offset + 4 <= size:
        memcpy(&word, label + offset, 4)
        return word
    for offset in range(offset, size):
        word = word << 8 | label[offset]
    return word


cdef inline size_t slot_of(const uint8_t *label, size_t size, int bits) noexcept:
    cdef uint64_t mixed = 0
    cdef size_t word
    for word in range((size + 3) >> 2):
        mixed = (mixed ^ (mixed >> 32) ^ word_at(label, size, 4 * word)) * GOLDEN
    return mixed >> (64 - bits)


cdef inline bint are_same(const uint8_t *label, const uint8_t *other, size_t size) noexcept:
    cdef uint32_t difference = 0
    cdef size_t word
    for word in range((size + 3) >> 2):
        difference |= word_at(label, size, 4 * word) ^ word_at(other, size, 4 * word)
    return difference == 0


cdef inline size_t find(
    const uint8_t *labels, size_t size, Py_ssize_t row, const Py_ssize_t *table, int bits
) noexcept:
    """The slot that holds the first row with this row's label, or else the free one for it."""
    cdef const uint8_t *label = labels + row * size
    cdef size_t slot = slot_of(label, size, bits)
    while table[slot] >= 0 and not are_same(label, labels + table[slot] * size, size):
        slot = (slot + 1) & ((<size_t>1 << bits) - 1)
    return slot


def group_alike(column):
    """The first row of each group, ascending, and each row's group. ``column`` is contiguous."""
    cdef const uint8_t *labels = <const uint8_t *><size_t>column.ctypes.data
    cdef size_t slot, size = column.itemsize
    cdef Py_ssize_t row, group, count = 0
    cdef int bits = FIRST_BITS
    all_firsts, all_groups = np.empty(len(column), np.intp), np.empty(len(column), np.intp)
    cdef Py_ssize_t[::1] firsts = all_firsts, groups = all_groups
    cdef Py_ssize_t[::1] table = np.full(1 << bits, -1, np.intp)
    for row in range(groups.shape[0]):
        if row % BETWEEN_SIGNAL_CHECKS == 0:
            PyErr_CheckSignals()
        slot = find(labels, size, row, &table[0], bits)
        if table[slot] >= 0:
            groups[row] = groups[table[slot]]
            continue
        table[slot], firsts[count], groups[row] = row, row, count
        count += 1
        if 2 * count > table.shape[0]:
            bits += 2
            table = np.full(<Py_ssize_t>1 << bits, -1, np.intp)
            for group in range(count):
                table[find(labels, size, firsts[group], &table[0], bits)] = firsts[group]
    return all_firsts[:count], all_groups
