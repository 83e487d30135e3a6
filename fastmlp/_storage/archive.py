"""The container of a model file: an uncompressed .npz with a JSON header."""

import json
import math
import os
import secrets
import shutil
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from fastmlp._storage.values import ARRAY_KINDS
from fastmlp._typing import Array

HEADER = "fastmlp.json"
MAX_HEADER_BYTES = 2**26
READ_BYTES = 2**17  # at a time, so that they stay in cache


def copy_owner(source: Path, target: Path) -> None:
    """A user who may not give a file away may still be allowed to set its group."""
    if sys.platform != "win32":
        status = source.stat()
        for owner, group in (-1, status.st_gid), (status.st_uid, -1):
            with suppress(OSError):
                os.chown(target, owner, group)


def sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut. Windows and some file systems cannot sync a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a new file that takes the place of `path` only once it is whole and on disk."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} exists and is not a regular file.")
    draft = path.with_name(f".fastmlp-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                copy_owner(path, draft)
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, header: dict[str, Any], arrays: dict[str, Array]) -> None:
    text = json.dumps(header, allow_nan=False, indent=1)
    if len(text) > MAX_HEADER_BYTES:
        raise ValueError("The model's names and labels exceed a file's 64 MiB. Use pickle.")
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), text)  # undated, so equal models give equal files
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def read_header(archive: zipfile.ZipFile) -> dict[str, Any]:
    if HEADER not in archive.namelist():
        raise ValueError(f"it has no {HEADER}")
    if archive.getinfo(HEADER).file_size > MAX_HEADER_BYTES:
        raise ValueError("its header is larger than 64 MiB")
    with archive.open(HEADER) as member:
        header = json.loads(member.read(MAX_HEADER_BYTES))
    if not isinstance(header, dict):
        raise ValueError("its header is not a JSON object")
    return header


def read_arrays(archive: zipfile.ZipFile, file_size: int) -> dict[str, Array]:
    """Read all arrays, in no more memory than the file's size."""
    members = [info for info in archive.infolist() if info.filename != HEADER]
    if any(info.compress_type != zipfile.ZIP_STORED for info in members):
        raise ValueError("its arrays are compressed")
    if sum(info.file_size for info in members) > file_size:
        raise ValueError("it declares more data than it holds")
    return {info.filename.removesuffix(".npy"): read_array(archive, info) for info in members}


def read_array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Array:
    with archive.open(info) as member:
        if npy.read_magic(member) != (1, 0):
            raise ValueError(f"{info.filename} is not in .npy format 1.0")
        shape, is_fortran, dtype = npy.read_array_header_1_0(member)
        if dtype.kind not in ARRAY_KINDS or not dtype.itemsize:
            raise ValueError(f"{info.filename} has the unsupported dtype {dtype}")
        if math.prod(shape) * dtype.itemsize != info.file_size - member.tell():
            raise ValueError(f"{info.filename} declares a shape, {shape}, that it does not hold")
        content = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
        for start in range(0, len(content), READ_BYTES):  # the last read checks the checksum
            content[start : start + READ_BYTES] = np.frombuffer(member.read(READ_BYTES), np.uint8)
    array = content.view(dtype).reshape(shape, order="F" if is_fortran else "C")
    return np.asarray(array, dtype.newbyteorder("="))
