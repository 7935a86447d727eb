"""The compiled core. It trusts its arguments: the layers above check them.

A search has three kinds of part, so that features add up and do not multiply:

- a *walker* (``tree/walk.h`` for the tree, the scan) chooses blocks of points;
- the distance *tile* (``metric/tile.h``) measures a block against a few queries;
- a *collector* (``collect/collector.h``) keeps the results and publishes the bound to prune by.

The kernels are C, written once against ``platform/simd/`` and compiled once per instruction set.
The Cython modules bind them to arrays and release the GIL.
"""
