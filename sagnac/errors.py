"""Mistakes that a user can correct."""

from collections.abc import Iterable
from difflib import get_close_matches


class SagnacError(Exception):
    """A user's mistake. The message names the file or key, the cause and the remedy."""


def suggest(given: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid name, then all of them."""
    names = list(valid)
    nearest = get_close_matches(given, names, n=1)
    guess = f"did you mean {nearest[0]}? " if nearest else ""
    return f"{guess}choose from {', '.join(names)}"
