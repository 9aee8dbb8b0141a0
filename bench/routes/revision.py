"""Telling a user's route from an earlier version of it, so that a resumed run never mixes the two."""

import inspect
import io
import pickle
import uuid
from pathlib import Path
from types import MappingProxyType
from typing import Any

import xxhash

from sagnac.bench.routes.interface import Builder
from sagnac.bench.routes.plugins import Reference


def revision(build: Builder) -> str:
    """Changes with a route's parameters and its own functions or, for `module:name`, with the module's file.

    Code that these call is not seen. What cannot be read gets a new revision each time.
    """
    content = io.BytesIO()
    reader = _Reader(content)
    reader.fast = True  # or the bytes would depend on which equal objects happen to be one
    try:
        reader.dump(build)
    except Exception:  # the user's objects decide what pickling them raises
        return uuid.uuid4().hex[:16]
    return xxhash.xxh3_64_hexdigest(content.getvalue())


class _Reader(pickle.Pickler):
    """Writes out the code that a pickle would only name. The result is never loaded."""

    def persistent_id(self, obj: Any) -> Any:
        if isinstance(obj, Reference):
            return obj.text, Path(inspect.getfile(obj.module())).read_bytes()
        if inspect.isclass(obj):
            members = (getattr(member, "__func__", member) for member in vars(obj).values())
            return obj.__module__, obj.__qualname__, [member for member in members if inspect.isfunction(member)]
        if inspect.isfunction(obj):
            return obj.__code__, obj.__defaults__, obj.__kwdefaults__
        if inspect.iscode(obj):
            return obj.co_code, obj.co_consts, obj.co_names
        if isinstance(obj, MappingProxyType):
            return dict(obj)
        return sorted(map(repr, obj)) if isinstance(obj, set | frozenset) else None
