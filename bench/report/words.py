"""Counts and lists inside sentences."""

from collections.abc import Iterable, Mapping
from typing import Any

Record = Mapping[str, Any]
"""A run's `run.json`."""


def plural(noun: str) -> str:
    """`days`, `classes`, `blocks of time`."""
    head, of, tail = noun.partition(" of ")
    return f"{head}{'es' if head.endswith('s') else 's'}{of}{tail}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def listed(items: Iterable[object], last: str = "and") -> str:
    """`a`, `a and b`, `a, b and c`."""
    words = [str(item) for item in items]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def seeds_note(record: Record) -> str:
    """A sentence for a caption, if there are several seeds."""
    return f" Mean of {len(record['seeds'])} seeds." if len(record["seeds"]) > 1 else ""
