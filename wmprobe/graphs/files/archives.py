"""The bytes of a file, out of whatever compression and archives wrap it. Nothing touches disk."""

import bz2
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from wmprobe.errors import UserError, suggestion
from wmprobe.graphs import limits
from wmprobe.graphs.listing import counted, listed, shown

_PACKINGS = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\x00",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "tar": rb"(?s).{257}ustar(\x00|  \x00)",
}
_STREAMS: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    OverflowError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)
_CLUTTER = re.compile(r"(?i)(^|/)(__MACOSX/|\.[^./]|(readme|licen[cs]e|citation|thumbs)[^/]*$)")
_GRAPH_NAME = re.compile(
    r"(?i)^out\.|edge|links|\.(graphml|gml|gexf|net|paj|mtx|osm|cites|col|clq|gr|dimacs|adjlist)\b"
    r"|\.(dot|gv|ttl|nt)\b"
)
_TABLE_NAME = re.compile(r"(?i)^(?!.*(node|vertices|label|feat)).*\.(csv|tsv|json|xlsx)\b")


class Unpacked(NamedTuple):
    data: bytes
    name: str
    member: str | None
    """The member that was asked for, if no archive has used it."""
    notes: list[str]


def unpack(path: Path, *, member: str | None, where: str) -> Unpacked:
    """The innermost file. ``member`` chooses among those of an archive."""
    data, name = _read(path, where), path.name
    notes: list[str] = []
    for _ in range(limits.ARCHIVE_DEPTH + 1):
        packing = next((kind for kind, magic in _PACKINGS.items() if re.match(magic, data)), None)
        if packing is None or is_workbook(data):
            return Unpacked(data, name, member, notes)
        try:
            if packing in _STREAMS:
                data = _bounded(_STREAMS[packing](BytesIO(data)), where)
                name = re.sub(r"(?i)\.(gz|bz2|xz)$", "", name)
                notes.append(f"Unpacked {packing}.")
            else:
                extract = _from_zip if packing == "zip" else _from_tar
                data, name, others = extract(data, member, where)
                member = None
                left = f", leaving {counted(others, 'other file')} (see --member)" if others else ""
                notes.append(f"Took {shown(name)} from the {packing} archive{left}.")
        except UserError:
            raise
        except _DAMAGE as error:
            raise UserError(
                f"{where}: cannot unpack it as {packing}; it is damaged, cut short or encrypted "
                f"({error}). Fetch it again, or unpack it yourself."
            ) from error
    raise UserError(
        f"{where}: packed deeper than the limit of {limits.ARCHIVE_DEPTH} layers. Unpack it first."
    )


def is_workbook(data: bytes) -> bool:
    """Whether bytes are an Excel workbook, which is a zip archive too."""
    try:
        return (
            data.startswith(b"PK")
            and "xl/workbook.xml" in zipfile.ZipFile(BytesIO(data)).namelist()
        )
    except _DAMAGE:
        return False


def _read(path: Path, where: str) -> bytes:
    try:
        if path.stat().st_size <= limits.FILE_BYTES:
            with path.open("rb") as file:
                if (data := _at_most(file, limits.FILE_BYTES)) is not None:
                    return data
    except OSError as error:
        raise UserError(f"{where}: cannot read ({error.strerror}).") from error
    raise UserError(
        f"{where}: larger than the limit of {limits.FILE_BYTES:,} bytes. Give a part of it."
    )


def _at_most(stream: IO[bytes], size: int) -> bytes | None:
    buffer = BytesIO()
    while chunk := stream.read(1 << 22):
        if buffer.tell() + len(chunk) > size:
            return None
        buffer.write(chunk)
    return buffer.getvalue()


def _bounded(stream: IO[bytes], where: str, declared: int = 0) -> bytes:
    with stream:
        fits = declared <= limits.UNPACKED_BYTES
        if fits and (data := _at_most(stream, limits.UNPACKED_BYTES)) is not None:
            return data
    raise UserError(
        f"{where}: unpacks to more than the limit of {limits.UNPACKED_BYTES:,} bytes. "
        "Give a part of it."
    )


def _from_zip(data: bytes, member: str | None, where: str) -> tuple[bytes, str, int]:
    with zipfile.ZipFile(BytesIO(data)) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        if {"[Content_Types].xml", "mimetype"} & set(names):
            raise UserError(
                f"{where} is a spreadsheet or a document. Save the edges as .xlsx or CSV."
            )
        name = _choose(names, member, where)
        size = archive.getinfo(name).file_size
        return _bounded(archive.open(name), where, size), name, len(names) - 1


def _from_tar(data: bytes, member: str | None, where: str) -> tuple[bytes, str, int]:
    with tarfile.open(fileobj=BytesIO(data), mode="r:") as archive:
        files = {entry.name: entry for entry in archive if entry.isfile()}
        name = _choose(list(files), member, where)
        stream = archive.extractfile(files[name]) or BytesIO()
        return _bounded(stream, where, files[name].size), name, len(files) - 1


def _choose(names: list[str], member: str | None, where: str) -> str:
    """The member asked for, or the only one that can be the graph."""
    if member is not None:
        found = [name for name in names if name == member] or [
            name for name in names if PurePosixPath(name).name == member
        ]
        if len(found) != 1:
            raise UserError(f"{where} holds no one file {member!r}.{suggestion(member, names)}")
        return found[0]
    found = [name for name in names if not _CLUTTER.search(name)]
    if not found:
        raise UserError(f"{where}: the archive holds no graph file, so no edges.")
    if any(_GRAPH_NAME.search(PurePosixPath(name).name) for name in found):
        found = [
            name
            for name in found
            if any(kind.search(PurePosixPath(name).name) for kind in (_GRAPH_NAME, _TABLE_NAME))
        ]
    if len(found) > 1:
        raise UserError(f"{where} holds several files: {listed(found)}. Choose one with --member.")
    return found[0]
