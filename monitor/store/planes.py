"""Compressing columns of numbers by their planes. A plane has one byte of every number.

Counts and indexes are small, and neighbours in a sorted column are alike. So most planes hold one
value or a few, and take next to no room.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Planes = NDArray[np.uint8]
"""Bytes, as [plane, row]."""
Types = Mapping[str, str]
"""The NumPy type of each column, in the stored order. All are little-endian."""


def planes_of(columns: Mapping[str, NDArray[Any]], types: Types) -> Planes:
    """Takes columns of one length apart.

    >>> planes_of({"n": np.array([1, 2, 259])}, {"n": "<u2"}).tolist()
    [[1, 2, 3], [0, 0, 1]]
    """
    typed = (np.ascontiguousarray(columns[name], dtype) for name, dtype in types.items())
    parts = [column.view(np.uint8).reshape(-1, column.itemsize).T for column in typed]
    return np.concatenate(parts, out=np.empty((width_of(types), parts[0].shape[1]), np.uint8))


def columns_from(planes: Planes, types: Types) -> dict[str, NDArray[Any]]:
    """Puts columns together again from their `planes_of`."""
    columns = {name: np.zeros(planes.shape[1], dtype) for name, dtype in types.items()}
    places = [(column, byte) for column in columns.values() for byte in range(column.itemsize)]
    for i in np.flatnonzero(planes.max(axis=1, initial=0)).tolist():
        column, byte = places[i]
        column.view(np.uint8)[byte :: column.itemsize] = planes[i]
    return columns


def width_of(types: Types) -> int:
    """Gives the number of planes, which is that of the bytes in a row."""
    return sum(np.dtype(dtype).itemsize for dtype in types.values())


def compressor() -> Callable[[Sequence[Planes]], bytes]:
    """Gives a function that compresses blocks into one value, each with a code that suits it."""
    import zstandard  # some commands read no counts

    context = zstandard.ZstdCompressor(level=1)

    def compress(blocks: Sequence[Planes]) -> bytes:
        stream = context.compressobj(size=sum(block.size for block in blocks))
        parts = []
        for block in blocks:
            parts.append(stream.compress(block.tobytes()))
            parts.append(stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
        return b"".join([*parts, stream.flush()])

    return compress


def decompressed(values: Iterable[bytes]) -> Iterator[NDArray[np.uint8]]:
    """Gives for each value the bytes of its blocks, one after another."""
    import zstandard

    context = zstandard.ZstdDecompressor()
    return (np.frombuffer(context.decompress(value), np.uint8) for value in values)
