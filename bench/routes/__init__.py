"""Routes: the ways from a segment to a class."""
