"""Decompressing streams that verify their checksums."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..containers import CHUNK_BYTES, SourceFile, read_to_end

GZIP_MAGIC = b"\x1f\x8b\x08"
# zlib's setting for accepting both a gzip and a zlib wrapper.
AUTO_DETECT_WBITS = zlib.MAX_WBITS | 32
INPUT_CHUNK_BYTES = 1 << 17
# A web server may compress a compressed file again.
MAX_GZIP_DEPTH = 2


class _InflateStream(io.RawIOBase):
    """Reads zlib data, or gzip data of any member count. Unlike `gzip.GzipFile`, it ignores trailing bytes."""

    def __init__(self, source: io.BufferedReader) -> None:
        self._source = source
        self._decompressor = zlib.decompressobj(AUTO_DETECT_WBITS)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            if self._decompressor.eof:
                compressed = self._decompressor.unused_data + self._source.read(INPUT_CHUNK_BYTES)
                if not compressed.startswith(GZIP_MAGIC):
                    read_to_end(self._source)
                    return 0
                self._decompressor = zlib.decompressobj(AUTO_DETECT_WBITS)
            else:
                compressed = self._decompressor.unconsumed_tail or self._source.read(INPUT_CHUNK_BYTES)
            if data := self._decompressor.decompress(compressed, min(len(buffer), CHUNK_BYTES)):
                buffer[: len(data)] = data
                return len(data)
            if not compressed and not self._decompressor.eof:
                raise EOFError("the compressed stream ends before its checksum")


def inflate_stream(source: io.BufferedReader) -> io.BufferedReader:
    """Return the decompressed content of `source`, which is gzip or zlib data from its current offset."""
    return io.BufferedReader(_InflateStream(source))


def is_inflated(stream: io.BufferedReader) -> bool:
    """Return whether `stream` decompresses its source, and so has a checksum."""
    return isinstance(stream.raw, _InflateStream)


@contextmanager
def open_decompressed(file: SourceFile) -> Iterator[io.BufferedReader]:
    """Open `file`, and decompress it if its content is gzip, regardless of its name."""
    with file.open("rb") as source:
        stream = source
        for _ in range(MAX_GZIP_DEPTH):
            if stream.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC):
                stream = inflate_stream(stream)
        yield stream
