"""The engines of the dense metrics that are not a norm of the plain gaps between two points."""
