"""Benchmarks of knnfast beside its peers. See README.md in this folder."""
