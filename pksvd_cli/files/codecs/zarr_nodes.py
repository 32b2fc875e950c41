"""The groups and arrays of a Zarr store as files. zarr itself would take a dangling link for an absent file."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import zarr_links as links

ATTRIBUTES = ".zattrs"
CONSOLIDATED = ".zmetadata"
DESCRIPTIONS = ("zarr.json", ".zarray", ".zgroup")
_CHUNK_NAME = re.compile(r"c|(c\.)?\d+(\.\d+)*")
_KNOWN_ATTRIBUTES = {
    "_ARRAY_DIMENSIONS",
    "bioformats2raw.layout",
    "image-label",
    "labels",
    "multiscales",
    "ome",
    "omero",
    "plate",
    "series",
    "well",
}


class ChunkFile(NamedTuple):
    """`outside` is where it really is, if a link leads out of the store."""

    path: Path
    outside: Path | None


@dataclass(frozen=True)
class Node:
    """A group or an array in the folder `path` of the store `root`.

    files: the file that holds `description`, and in version 2 the one that holds `attributes`, if it was read.
    """

    root: Path
    path: Path
    files: tuple[Path, ...]
    description: dict[str, Any]
    attributes: dict[str, Any]

    @property
    def name(self) -> str:
        return self.path.relative_to(self.root).as_posix()

    @property
    def is_array(self) -> bool:
        return self.files[0].name == ".zarray" or self.description.get("node_type") == "array"

    @property
    def is_consolidated(self) -> bool:
        return bool(self.description.get("consolidated_metadata")) or os.path.lexists(self.path / CONSOLIDATED)

    def array(self, name: str) -> Node:
        """The array that this group's attributes call `name`."""
        if ".." in Path(name).parts or Path(name).anchor:
            raise InputError(f"it names an array outside itself: {name}")
        node = node_at(self.root, self.path / name)
        if node is None or not node.is_array:
            raise InputError(f"its array {(self.path / name).relative_to(self.root).as_posix()} is missing")
        return node

    def entries(self) -> list[Path]:
        """What its folder holds beside its metadata and its chunks."""
        paths = [path for path in entries(self.path) if path not in self.files and path.name != CONSOLIDATED]
        if self.is_array:
            return [path for path in paths if not _CHUNK_NAME.fullmatch(path.name)]
        return paths

    def chunk_files(self) -> Iterator[ChunkFile]:
        """Those that exist, however many are declared. Raises InputError at a link that leads to none."""
        depth = len(self.description["shape"])
        return self._chunks_in(self.path, depth, links.real(self.path) != self.path)

    def _chunks_in(self, folder: Path, depth: int, is_in_link: bool) -> Iterator[ChunkFile]:
        with os.scandir(folder) as scan:
            found = [entry for entry in scan if _CHUNK_NAME.fullmatch(entry.name)]
        for entry in found:
            path = Path(entry)
            is_linked = is_in_link or entry.is_symlink()
            if entry.is_file(follow_symlinks=False) or path.is_file():
                yield ChunkFile(path, links.outside_target(self.root, path) if is_linked else None)
            elif not path.is_dir() or links.is_loop(path):
                raise links.missing_data(self.root, path)
            elif depth:
                yield from self._chunks_in(path, depth - 1, is_linked)

    def save(self, folder: Path, attributes: dict[str, Any]) -> None:
        """Write its metadata into `folder`, with these attributes and no copy of its members' metadata."""
        description = {key: value for key, value in self.description.items() if key != "consolidated_metadata"}
        if self.files[0].name == "zarr.json":
            description["attributes"] = attributes
        elif attributes or len(self.files) > 1:
            (folder / ATTRIBUTES).write_text(json.dumps(attributes, indent=2))
        (folder / self.files[0].name).write_text(json.dumps(description, indent=2))


def entries(folder: Path) -> list[Path]:
    """In an order that puts 2 before 10."""
    return sorted(folder.iterdir(), key=lambda path: (len(path.name), path.name))


def node_at(root: Path, path: Path) -> Node | None:
    """None if `path` is no group or array. Raises InputError if its metadata is missing or damaged."""
    if links.is_dangling(path):
        raise links.missing_data(root, path)
    file = next((path / name for name in DESCRIPTIONS if os.path.lexists(path / name)), None)
    if file is None:
        return None
    description = _document(root, file)
    if description.get("zarr_format") != (3 if file.name == "zarr.json" else 2):
        raise InputError(f"{file.relative_to(root).as_posix()} is not Zarr metadata")
    if file.name == "zarr.json":
        return Node(root, path, (file,), description, description.get("attributes") or {})
    if os.path.lexists(path / ATTRIBUTES):
        attributes = _document(root, path / ATTRIBUTES)
        if _belongs(attributes, links.outside_target(root, path / ATTRIBUTES)):
            return Node(root, path, (file, path / ATTRIBUTES), description, attributes)
    return Node(root, path, (file,), description, {})


def linked_places(store: Path) -> set[Path]:
    """The files and the groups or arrays beyond a store that its links make part of it, and so of an input."""
    root = links.real(store)
    return {place for place in _places(root, root) if not place.is_relative_to(root)}


def _places(root: Path, path: Path) -> Iterator[Path]:
    # Damage is reported when the store is read.
    with suppress(InputError, OSError, KeyError, TypeError):
        if path.is_file():
            yield links.real(path)
        elif not links.is_loop(path) and (node := node_at(root, path)):
            yield from map(links.real, (path, *node.files))
            for entry in node.entries():
                yield from _places(root, entry)
            if node.is_array:
                yield from (chunk.outside for chunk in node.chunk_files() if chunk.outside)


def _belongs(attributes: dict[str, Any], outside: Path | None) -> bool:
    """Any JSON object would pass for attributes, a file of passwords too."""
    if outside is None or outside.name == ATTRIBUTES or links.is_annexed(outside):
        return True
    return not attributes or not _KNOWN_ATTRIBUTES.isdisjoint(attributes)


def _document(root: Path, file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise links.missing_data(root, file)
    try:
        document = json.loads(file.read_bytes())
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise InputError(f"{file.relative_to(root).as_posix()} is not Zarr metadata")
    return document
