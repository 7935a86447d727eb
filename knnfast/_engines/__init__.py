"""Immutable sets of points that can be searched, and the choice between them."""
