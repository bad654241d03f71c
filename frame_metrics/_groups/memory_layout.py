"""This module finds where a column's values lie in memory, for compiled loops to read in place."""

import ctypes
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array


class BufferLayout(NamedTuple):
    """A buffer layout says how a column's values are stored. A loop is compiled for given ones."""

    # NumPy's letter for a kind of number; or for text, "offsets" or "views", as Arrow has them.
    kind: str
    # The bytes of one number, offset or view, and from one to the next.
    width: int
    stride: int
    # "bits": Arrow's bitmap of the rows that are there. "bytes": pandas' flags of those missing.
    nulls: Literal["none", "bits", "bytes"] = "none"

    @property
    def is_text(self) -> bool:
        return self.kind in ("offsets", "views")


class Chunk(NamedTuple):
    """A chunk is a stretch of a column's rows that lie in one buffer."""

    layout: BufferLayout
    rows: int
    # The address of the first row's value.
    values: int
    # What keeps the memory alive.
    owner: object
    # The address of the nulls, and the first row's position among them.
    nulls: int = 0
    first_null: int = 0
    # The address of the texts' bytes or, for views, of the table of their buffers.
    texts: int = 0

    def addresses(self, row: int) -> tuple[int, int, int, int]:
        """Returns `values`, `nulls`, `first_null` and `texts` for a loop starting at this row."""
        return self.values + row * self.layout.stride, self.nulls, self.first_null + row, self.texts


def array_chunk(values: Array, is_missing: Array | None = None) -> Chunk | None:
    """Returns a NumPy array as a chunk, or None for a type that the loops do not read."""
    dtype = values.dtype
    kind = {"b": "u", "m": "i", "M": "i"}.get(dtype.kind, dtype.kind)
    if kind not in "iuf" or not dtype.isnative or (kind == "f" and dtype.itemsize not in (4, 8)):
        return None
    layout = BufferLayout(kind, dtype.itemsize, values.strides[0])
    if is_missing is None:
        return Chunk(layout, len(values), values.ctypes.data, values)
    flags = is_missing if is_missing.flags.c_contiguous else is_missing.copy()
    layout = layout._replace(nulls="bytes")
    return Chunk(layout, len(values), values.ctypes.data, (values, flags), flags.ctypes.data)


# Arrow's C stream interface, which polars and pyarrow both offer without a copy:
# https://arrow.apache.org/docs/format/CStreamInterface.html
_Release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)
_Getter = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


class _Exported(ctypes.Structure):
    """An exported Arrow struct is ours to release, which happens when it is deleted."""

    def __del__(self) -> None:
        if self.release:
            self.release(ctypes.addressof(self))


class _Schema(_Exported):
    _fields_ = (
        ("format", ctypes.c_char_p),
        *((name, ctypes.c_void_p) for name in ("name", "metadata")),
        *((name, ctypes.c_int64) for name in ("flags", "n_children")),
        *((name, ctypes.c_void_p) for name in ("children", "dictionary")),
        ("release", _Release),
        ("private_data", ctypes.c_void_p),
    )


class _Array(_Exported):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("length", "null_count", "offset")),
        *((name, ctypes.c_int64) for name in ("n_buffers", "n_children")),
        ("buffers", ctypes.POINTER(ctypes.c_void_p)),
        *((name, ctypes.c_void_p) for name in ("children", "dictionary")),
        ("release", _Release),
        ("private_data", ctypes.c_void_p),
    )


class _Stream(ctypes.Structure):
    """This is the start of Arrow's stream struct. The stream's capsule releases it."""

    _fields_ = (("get_schema", _Getter), ("get_next", _Getter))


_open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# The kind and width, by the start of Arrow's format string. "t" starts dates, times and durations.
_FORMATS = {
    **{letter: ("i", 2**i) for i, letter in enumerate("csil")},
    **{letter: ("u", 2**i) for i, letter in enumerate("CSIL")},
    "f": ("f", 4),
    "g": ("f", 8),
    "tdD": ("i", 4),
    "tdm": ("i", 8),
    **{f"t{kind}{unit}": ("i", 8) for kind in "sD" for unit in "smun"},
    "u": ("offsets", 4),
    "U": ("offsets", 8),
    "vu": ("views", 16),
}


def arrow_chunks(column: Any) -> list[Chunk] | None:
    """Returns the chunks of a column's Arrow stream, or None for a type that no loop reads."""
    capsule, schema = column.__arrow_c_stream__(), _Schema()
    address = _open_capsule(capsule, b"arrow_array_stream")
    if _Stream.from_address(address).get_schema(address, ctypes.addressof(schema)):
        return None
    known = _FORMATS.get(schema.format[:3].decode("ascii", "replace"))
    if known is None or schema.dictionary:
        return None
    return _alike([_chunk(array, *known) for array in _arrays(address) if array.length])


def _alike(chunks: list[Chunk]) -> list[Chunk]:
    """Gives every chunk a bitmap if any has one, so that one compiled loop serves them all."""
    plain = [chunk.rows for chunk in chunks if not chunk.nulls]
    if len(plain) in (0, len(chunks)):
        return chunks
    all_there = np.full(max(plain) // 8 + 1, 255, np.uint8)
    return [
        chunk
        if chunk.nulls
        else chunk._replace(
            layout=chunk.layout._replace(nulls="bits"),
            owner=(chunk.owner, all_there),
            nulls=all_there.ctypes.data,
            first_null=0,
        )
        for chunk in chunks
    ]


def is_fragmented(chunks: int, rows: int) -> bool:
    """Tells whether a column's chunks are too short to be worth a call each."""
    return chunks > 1 and rows < chunks * THRESHOLDS.shortest_chunk


def _arrays(address: int) -> Iterator[_Array]:
    while True:
        array = _Array()
        if _Stream.from_address(address).get_next(address, ctypes.addressof(array)):
            raise RuntimeError("The column's Arrow stream failed. Set FRAME_METRICS_COMPILE=0.")
        if not array.release:
            return
        yield array


def _chunk(array: _Array, kind: str, width: int) -> Chunk:
    nulls = array.buffers[0] if array.null_count else None
    layout, texts = BufferLayout(kind, width, width, "bits" if nulls else "none"), 0
    if kind == "offsets":
        texts = array.buffers[2] or 0
    elif kind == "views":
        texts = ctypes.addressof(array.buffers.contents) + 2 * ctypes.sizeof(ctypes.c_void_p)
    values = array.buffers[1] + array.offset * width
    return Chunk(layout, array.length, values, array, nulls or 0, array.offset, texts)
