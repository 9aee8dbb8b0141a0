"""How far a scan has come, kept beside its table so that it can go on after a kill or over a record that has grown."""

import json
import zipfile
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from pydantic import ConfigDict, TypeAdapter

from sagnac.bench.detector.events import History
from sagnac.bench.detector.windows import LOOK_BACK, Scanner
from sagnac.data.timeline import Piece, Timeline

VERSION = 1


@dataclass
class Checkpoint:
    __pydantic_config__ = ConfigDict(arbitrary_types_allowed=True)

    recipe: str
    history: History
    block_ns: int | None = None
    """The start of the block that holds the last step taken."""
    pieces: list[tuple[str, int, int, int, int | None]] = field(default_factory=list)
    """The source, first sample, length, start and time of change of all that has been scanned."""
    settled: dict[str, int | None] = field(default_factory=dict)
    """The time of change of each file that ends so long before that block that it need not be opened again."""
    tables: list[str] = field(default_factory=list)
    """Digests of the tables that this scan has written. Any other holds a user's corrections."""
    is_finished: bool = False
    ending: str | None = None
    """A digest of the last samples taken."""

    def remember(self, scanner: Scanner) -> None:
        timeline = scanner.timeline
        present = {piece.source for piece in timeline.pieces}
        gone = [piece for piece in self.pieces if piece[0] not in present]
        self.pieces = gone + [facts_of(piece) for piece in timeline.pieces if self._has_begun(piece)]
        self.ending = self._ending(timeline)[1]
        if timeline.has_clock:
            needed_ns = (self.block_ns or 0) - (max(LOOK_BACK) + 1) * scanner.length * 1e9 / timeline.rate
            needed = {
                name for name, _, count, at_ns, _ in self.pieces if at_ns + count * 1e9 / timeline.rate > needed_ns
            }
            self.settled = {name: changed for name, *_, changed in self.pieces if name not in needed}

    def _has_begun(self, piece: Piece) -> bool:
        return self.history.end_ns is not None and (piece.start_ns or 0) < self.history.end_ns

    def _ending(self, timeline: Timeline) -> tuple[str, str | None]:
        """The file that holds the last samples taken, and their digest, if it is still there."""
        for stretch in reversed(timeline.stretches):
            if 0 < (stop := timeline.sample_at(stretch, self.history.end_ns or 0)) <= stretch.n_samples:
                samples = timeline.read(stretch, stop - 1, stop)[0].astype(np.float64)
                return stretch.locate(stop - 1)[0].source, xxhash.xxh3_64_hexdigest(samples.tobytes())
        return "", None

    def lost(self, timeline: Timeline) -> set[str]:
        return {piece[0] for piece in self.pieces} - {piece.source for piece in timeline.pieces}

    def first_change(self, timeline: Timeline) -> str | None:
        """A file that is new or altered within the time that has been scanned. One may grow at its end."""
        known = {(source, first, start_ns): (count, changed) for source, first, count, start_ns, changed in self.pieces}
        slack_ns = 3e9 / timeline.rate
        for piece in filter(self._has_begun, timeline.pieces):
            count, changed = known.get((piece.source, piece.first_sample, piece.start_ns or 0), (0, None))
            reached = timeline.time_ns(piece, count) + slack_ns >= (self.history.end_ns or 0)
            is_same = piece.n_samples == count and changed is not None and piece.modified_ns == changed
            # A new file may overlap the end of the last, if those before it are there to be read instead.
            adds_later = (
                reached if count else timeline.time_ns(piece, piece.skipped) + slack_ns >= (self.history.end_ns or 0)
            )
            if not (is_same or (piece.n_samples > count and adds_later)):
                return piece.source
        source, ending = self._ending(timeline)
        return source if None not in (ending, self.ending) and ending != self.ending else None

    def save(self, path: Path) -> None:
        arrays: list[np.ndarray] = []

        def plain(value: Any) -> Any:
            if is_dataclass(value):
                return vars(value)
            arrays.append(value)
            return {"/": len(arrays) - 1}

        text = json.dumps([VERSION, self], default=plain).encode()
        shapes = json.dumps([(array.dtype.str, array.shape) for array in arrays])
        unfinished = path.with_name(f"{path.name}.writing")
        with zipfile.ZipFile(unfinished, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("state.json", text)
            archive.writestr("shapes.json", shapes)
            archive.writestr("arrays", b"".join(array.tobytes() for array in arrays))
        unfinished.replace(path)


def facts_of(piece: Piece) -> tuple[str, int, int, int, int | None]:
    return piece.source, piece.first_sample, piece.n_samples, piece.start_ns or 0, piece.modified_ns


def load_checkpoint(path: Path) -> Checkpoint | None:
    """None if there is none that this version can read."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("arrays") as stream:
            arrays = [
                np.frombuffer(stream.read(np.dtype(dtype).itemsize * int(np.prod(shape))), dtype).reshape(shape).copy()
                for dtype, shape in json.loads(archive.read("shapes.json"))
            ]
            version, fields = json.loads(
                archive.read("state.json"), object_hook=lambda value: arrays[value["/"]] if "/" in value else value
            )
        return TypeAdapter(Checkpoint).validate_python(fields) if version == VERSION else None
    except (OSError, ValueError, KeyError, zipfile.BadZipFile):
        return None
