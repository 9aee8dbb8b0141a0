"""Counts and lists inside sentences."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """`1 day`, `2 classes`, `1,200 blocks of time`."""
    head, of, tail = noun.partition(" of ")
    plural = "" if count == 1 else "es" if head.endswith("s") else "s"
    return f"{count:,} {head}{plural}{of}{tail}"


def listed(items: Iterable[object], last: str = "and") -> str:
    """`a`, `a and b`, `a, b and c`."""
    words = [str(item) for item in items]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)
