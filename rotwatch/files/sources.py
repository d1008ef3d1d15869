"""Finds files, opens each as bytes or text, unzipped, as often as need be, and tells JSON from tables."""

import codecs
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Literal, Self

from rotwatch.core.decoding import detect_encoding
from rotwatch.core.errors import InputError
from rotwatch.files.errors import FileError
from rotwatch.files.limits import MAX_ROW_CHARS, TOO_LONG

Syntax = Literal["json_lines", "json", "table", "binary"]
HEAD_BYTES = 1 << 17
_LINES_SEEN = 200

_BINARY_SIGNATURES = {
    b"PK\x03\x04": "a zip archive or a spreadsheet workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"PAR1": "a Parquet file; export it as JSON Lines or CSV",
    b"SQLite format 3\x00": "a SQLite database; to use it as the store, give it to --db",
    b"%PDF-": "a PDF",
    b"\x1f\x8b": "gzipped twice; unpack it once",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
    b"BZh91AY": "compressed with bzip2; unpack it first",
    b"\xfd7zXZ\x00": "compressed with xz; unpack it first",
}
_CONTROL = re.compile("[\x00-\x08\x0e-\x19]")
_ARRAY = re.compile(r'\[\s*(?:[\[\]{"]|[-\d.]+\s*[,\]]|null|$)')
_OBJECT_LINE = re.compile(r'\{\s*"[^"]+"\s*:.*\}$')


COMMENT_MARKS = ("#", "//", "```")
# So that a gzip bomb or an endless pipe is not read to its end.
_MAX_SKIPPED = 4 * MAX_ROW_CHARS
READ_ERRORS = (FileError, OSError, EOFError, zlib.error)  # each ends a file
STANDARD_INPUT = "-"
_CHUNK = 1 << 18
_ENCODING_SAMPLE_BYTES = 16 * 2**20
_PIPE_MEMORY = 32 * 2**20


def find_files(paths: Iterable[str], suffixes: tuple[str, ...], skipped: tuple[str, ...]) -> list[str]:
    """Folders are searched for names that end in one of `suffixes`, and match no pattern in `skipped`."""
    found: list[str] = []
    for path in paths:
        if path != STANDARD_INPUT and os.path.isdir(path):
            found += _files_in(path, suffixes, skipped)
        elif path == STANDARD_INPUT or os.path.exists(path):
            found.append(path)
        else:
            raise InputError(f"{path}: no such file or folder")
    return list(dict.fromkeys(found))


def _files_in(folder: str, suffixes: tuple[str, ...], skipped: tuple[str, ...]) -> list[str]:
    def is_data(name: str) -> bool:
        hidden = name.startswith(".") or any(fnmatchcase(name, pattern) for pattern in skipped)
        return name.lower().removesuffix(".gz").endswith(suffixes) and not hidden

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    found: list[str] = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in skipped)
        paths = (os.path.join(parent, name) for name in sorted(names) if is_data(name))
        found += filter(os.path.isfile, paths)
    if not found:
        raise InputError(f"{folder}: holds no file that ends in {', '.join(suffixes)}, with or without .gz")
    return found


def total_size(paths: Iterable[str]) -> int | None:
    """None if one of them is a pipe."""
    sizes = [os.path.getsize(path) if path != STANDARD_INPUT and os.path.isfile(path) else None for path in paths]
    return None if None in sizes else sum(filter(None, sizes))


class _Cursor(io.RawIOBase):
    def __init__(self, read_at: Callable[[int, int], bytes], advance: Callable[[int], None] | None) -> None:
        self._read_at, self._advance, self._position = read_at, advance, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read_at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        if self._advance:
            self._advance(len(data))
        return len(data)


class InputFile:
    """One input. What a pipe gave is kept in a nameless temporary file, so that it too can be read again."""

    def __init__(self, path: str, encoding: str | None = None) -> None:
        self.name = "standard input" if path == STANDARD_INPUT else path
        self._named_encoding = encoding
        self._path = path
        self._pipe: IO[bytes] | None = None
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        piped = self._path == STANDARD_INPUT
        self._file: IO[bytes] = sys.stdin.buffer if piped else self._resources.enter_context(open(self._path, "rb"))
        if piped or not Path(self._path).is_file():
            self._pipe = self._file
            self._file = self._resources.enter_context(tempfile.SpooledTemporaryFile(_PIPE_MEMORY))
        return self

    def __exit__(self, *error: object) -> None:
        self._resources.close()

    def _read_at(self, position: int, size: int) -> bytes:
        if self._pipe and (missing := position + size - self._file.seek(0, os.SEEK_END)) > 0:
            data = self._pipe.read(missing)
            self._file.write(data)
            if len(data) < missing:
                self._pipe = None
        self._file.seek(position)
        return self._file.read(size)

    @contextmanager
    def binary(self, advance: Callable[[int], None] | None = None) -> Iterator[io.BufferedIOBase]:
        with io.BufferedReader(_Cursor(self._read_at, advance), _CHUNK) as raw:
            yield gzip.GzipFile(fileobj=raw) if self._read_at(0, 2) == b"\x1f\x8b" else raw

    def seekable(self) -> IO[bytes]:
        """The bytes as they were given, for an archive, which has its index at its end."""
        if self._pipe:
            self._file.seek(0, os.SEEK_END)
            shutil.copyfileobj(self._pipe, self._file)
            self._pipe = None
        return self._file

    def head(self, size: int = HEAD_BYTES) -> bytes:
        data = bytearray()
        with self.binary() as stream:
            try:
                while len(data) < size and (more := stream.read1(min(size - len(data), _CHUNK))):
                    data += more
            except (EOFError, gzip.BadGzipFile, zlib.error):
                # The full read meets the damage again, after the rows that precede it.
                if not data:
                    raise
        return bytes(data)

    @cached_property
    def encoding(self) -> str:
        return detect_encoding(self.head(_ENCODING_SAMPLE_BYTES), self._named_encoding)

    def head_text(self) -> str:
        """The head can end inside a character. Real damage is reported by `text`."""
        return self._decoder("replace").decode(self.head())

    def text(self, advance: Callable[[int], None] | None = None) -> Iterator[str]:
        """The text in pieces, with line feeds as line endings. Raises FileError at a line that does not decode."""
        line = 1
        try:
            for piece in self._pieces(advance):
                line += piece.count("\n")
                yield piece
        except UnicodeError:
            name = codecs.lookup(self.encoding).name.removesuffix("-sig")
            advice = "save the whole file as UTF-8, or name its encoding with --encoding"
            raise FileError(f"not valid {name}; {advice}", line) from None

    def _pieces(self, advance: Callable[[int], None] | None) -> Iterator[str]:
        decoder = self._decoder("strict")
        with self.binary(advance) as stream:
            # read1 hands over all that precedes the damage in a broken gzip file; read would not.
            while data := stream.read1(_CHUNK):
                state = decoder.getstate()
                try:
                    yield decoder.decode(data)
                except UnicodeError:
                    # Again, a byte at a time, so that the lines before the bad one are kept.
                    decoder.setstate(state)
                    yield from (decoder.decode(bytes([byte])) for byte in data)
        yield decoder.decode(b"", final=True)

    def _decoder(self, errors: str) -> io.IncrementalNewlineDecoder:
        return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self.encoding)(errors), translate=True)


def split_lines(pieces: Iterable[str]) -> Iterator[str | None]:
    """Lines without their endings. None stands for one that is too long."""
    held: list[str] = []
    size = count = 0
    for piece in pieces:
        first, *rest = piece.split("\n")
        size += len(first)
        if size > _MAX_SKIPPED:
            raise FileError(TOO_LONG, count + 1)
        if size > MAX_ROW_CHARS:
            held.clear()
        else:
            held.append(first)
        if rest:
            line = "".join(held) if held else None
            held, size, count = [rest[-1]], len(rest[-1]), count + len(rest)
            yield line
            yield from rest[:-1]
    if size:
        yield "".join(held) if held else None


def binary_kind(data: bytes) -> str | None:
    """What a well-known binary file is and what to do with it, from its first bytes."""
    if data[257:263] == b"ustar\x00" or data[257:265] == b"ustar  \x00":
        return "a tar archive; unpack it first"
    return next((kind for signature, kind in _BINARY_SIGNATURES.items() if data.startswith(signature)), None)


def detect_syntax(data: bytes, text: str) -> Syntax:
    """From the first bytes of a file, and the same as text."""
    if binary_kind(data):
        return "binary"
    lines = [line.rstrip() for line in text.lstrip("\ufeff\x1e").split("\n", _LINES_SEEN)[:_LINES_SEEN]]
    if syntax := _json_syntax([line for line in lines if line and not line.startswith(COMMENT_MARKS)]):
        return syntax
    return "binary" if len(_CONTROL.findall(text[:2000])) > len(text[:2000]) / 25 else "table"


def _json_syntax(lines: list[str]) -> Syntax | None:
    """The first line of JSON Lines can be as bad as any other, so those after it have a say."""
    if not lines:
        return None
    first = lines[0].strip()
    whole_objects = sum(line.startswith("{") and line.endswith("}") for line in lines[1:])
    if first.startswith("{"):
        is_indented = len(lines) > 1 and not first.rstrip(",").endswith("}")
        opens_more = first.endswith(("{", "[")) and lines[-1].strip() in ("}", "]}")
        return "json" if is_indented and (opens_more or not whole_objects) else "json_lines"
    if _ARRAY.match("\n".join(lines[:2]).lstrip()):
        return "json_lines" if first != "[" and whole_objects and not lines[-1].endswith("]") else "json"
    return "json_lines" if any(map(_OBJECT_LINE.match, lines)) else None
