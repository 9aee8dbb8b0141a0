"""Which class raises no alarm."""

from collections.abc import Sequence

from sagnac.errors import SagnacError, suggest


def find_background(classes: Sequence[str], named: str | None, option: str = "--background") -> str | None:
    """The class that the user `named` with `option`, or else the one called background."""
    if named is None:
        return next((name for name in classes if name.casefold() == "background"), None)
    if named not in classes:
        remedy = suggest(named, classes) if classes else "the segments have no labels"
        raise SagnacError(f"{option}: no class is called {named}; {remedy}")
    return named
