"""Searches of data that is held in parts: segments, blocks of a matrix, or shards."""
