"""Undoes ``Content-Encoding``, in pieces of a bounded size however far the body expands."""

import posixpath
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Protocol

import brotli  # type: ignore[import-untyped]

from cheetah_core import ActionError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_CODINGS = 4

_PIECE_BYTES = 256 * 1024
_ZSTD_WINDOW_LOG = 23  # 8 MiB, the most that HTTP's zstd may use.
_MAGIC = {"gzip": b"\x1f\x8b", "zstd": b"\x28\xb5\x2f\xfd"}
_SUFFIXES = {"gzip": (".gz", ".tgz", ".gzip", ".svgz"), "zstd": (".zst", ".tzst"), "br": (".br",)}
_FAULTS = (zlib.error, brotli.error, zstd.ZstdError)


class _Layer(Protocol):
    def feed(self, data: bytes) -> Iterator[bytes]:
        """A piece may be empty, so that input which gives nothing cannot hold the loop either."""

    def finish(self) -> bytes:
        """What was held back. Raises `EOFError` if the stream is not at its end."""


class _Zlib:
    """gzip, of any number of members, or deflate with or without its zlib wrapping."""

    def __init__(self, *, gzip: bool) -> None:
        self._gzip = gzip
        self._stream: zlib._Decompress | None = None
        self._head = b""
        self._members = 0
        self._padding = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        while not self._padding:
            if self._stream is None:
                data, self._head = self._head + data, b""
                if len(data) < 2:
                    self._head = data
                    return
                # Browsers and gzip ignore whatever follows the last member.
                if self._members and not (self._gzip and data.startswith(_MAGIC["gzip"])):
                    self._padding = True
                    return
                wrapped = data[0] & 0x0F == 8 and int.from_bytes(data[:2]) % 31 == 0
                self._stream = zlib.decompressobj(31 if self._gzip else 15 if wrapped else -15)
            piece = self._stream.decompress(data, _PIECE_BYTES)
            yield piece
            if self._stream.eof:
                data, self._stream = self._stream.unused_data, None
                self._members += 1
            elif not (data := self._stream.unconsumed_tail) and not piece:
                return

    def finish(self) -> bytes:
        if self._stream or (self._head and (not self._members or self._head == _MAGIC["gzip"][:1])):
            raise EOFError
        return b""


class _Brotli:
    def __init__(self) -> None:
        self._stream = brotli.Decompressor()
        self._begun = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._begun = True
        yield (piece := self._stream.process(data, output_buffer_limit=_PIECE_BYTES))
        while not self._stream.is_finished() and (piece or not self._stream.can_accept_more_data()):
            yield (piece := self._stream.process(b"", output_buffer_limit=_PIECE_BYTES))

    def finish(self) -> bytes:
        if self._begun and not self._stream.is_finished():
            raise EOFError
        return b""


class _Zstd:
    def __init__(self) -> None:
        self._frame: zstd.ZstdDecompressor | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data or (self._frame and not self._frame.needs_input):
            self._frame = self._frame or zstd.ZstdDecompressor(
                options={zstd.DecompressionParameter.window_log_max: _ZSTD_WINDOW_LOG}
            )
            yield self._frame.decompress(data, _PIECE_BYTES)
            data = b""
            if self._frame.eof:
                data, self._frame = self._frame.unused_data, None

    def finish(self) -> bytes:
        if self._frame:
            raise EOFError
        return b""


_LAYERS: dict[str, Callable[[], _Layer]] = {
    "gzip": lambda: _Zlib(gzip=True),
    "deflate": lambda: _Zlib(gzip=False),
    "br": _Brotli,
    "zstd": _Zstd,
}


class _Archive:
    """For a file that is meant to be compressed. The label describes it, unless it was compressed twice."""

    def __init__(self, coding: str) -> None:
        self.is_twice: bool | None = None
        self._magic = _MAGIC.get(coding)
        self._trial, self._layer = _LAYERS[coding](), _LAYERS[coding]()
        self._held = bytearray()
        self._inside = b""

    def feed(self, data: bytes) -> Iterator[bytes]:
        if self.is_twice is None:
            self._held += data
            self.is_twice = self._look_inside(data)
            if self.is_twice is None:
                return
            data = bytes(self._held)
        yield from self._layer.feed(data) if self.is_twice else [data]

    def _look_inside(self, data: bytes) -> bool | None:
        if self._magic:
            with suppress(*_FAULTS):
                for piece in self._trial.feed(data):
                    self._inside += piece
                    if len(self._inside) >= len(self._magic):
                        return self._inside.startswith(self._magic)
                if len(self._held) < _PIECE_BYTES:
                    return None
        return False

    def finish(self) -> bytes:
        return bytes(self._held) if self.is_twice is None else self._layer.finish()


def _is_archive(coding: str, name: str, served_as: str, content_type: str) -> bool:
    suffixes = _SUFFIXES.get(coding, ())
    extension = posixpath.splitext(name)[1]
    if name.endswith(suffixes):
        return True
    if served_as.endswith(suffixes):
        # Whoever saves data.csv.gz as a .csv wants what is inside.
        stem, suffix = posixpath.splitext(served_as)
        inner = ".tar" if suffix.startswith(".t") else posixpath.splitext(stem)[1]
        return not extension or extension != inner
    return not extension and content_type in (f"application/{coding}", f"application/x-{coding}")


class Decoder:
    """For a body that is saved as ``name``, and that the server calls ``served_as``."""

    def __init__(self, headers: Mapping[str, str], name: str, served_as: str) -> None:
        self._label = headers.get("content-encoding", "")
        words = (word.strip().removeprefix("x-") for word in self._label.lower().split(","))
        codings = [word for word in words if word not in ("", "identity")]
        if not _LAYERS.keys() >= set(codings):  # Such as "UTF-8". Browsers then decode nothing.
            codings = []
        if len(codings) > MAX_CODINGS:
            raise ActionError("bad_encoding", f"the body is compressed more than {MAX_CODINGS} times over")
        self._codings = codings
        self._layers = [_LAYERS[coding]() for coding in reversed(codings)]
        content_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if codings and _is_archive(codings[0], name.lower(), served_as.lower(), content_type):
            self._layers[-1] = _Archive(codings[0])

    @property
    def keeps_size(self) -> bool:
        return not self._layers

    @property
    def encoding_left(self) -> str | None:
        """What the saved file is still labelled as, once it has been read."""
        if not self._layers:
            return self._label[:256] or None
        innermost = self._layers[-1]
        return self._codings[0] if isinstance(innermost, _Archive) and not innermost.is_twice else None

    def feed(self, data: bytes) -> Iterator[bytes]:
        pieces: Iterable[bytes] = [data]
        for layer in self._layers:
            pieces = _through(layer, pieces)
        try:
            yield from pieces
        except _FAULTS:
            raise ActionError("bad_encoding", f"the body is not valid {', '.join(self._codings)}") from None

    def finish(self) -> bytes:
        try:
            return b"".join(layer.finish() for layer in self._layers)
        except EOFError:
            message = f"the body ends in the middle of its {', '.join(self._codings)} stream"
            raise ActionError("incomplete", message) from None


def _through(layer: _Layer, pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        if piece:
            yield from layer.feed(piece)
        yield b""
