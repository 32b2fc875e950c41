"""Carrying into a result all that a store holds beside the images that are denoised. The result has no links."""

import re
import shutil
from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import zarr

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import ngff, zarr_ome_xml
from pksvd_cli.files.codecs import zarr_links as links
from pksvd_cli.files.codecs.zarr_array import chunk_region, open_array
from pksvd_cli.files.codecs.zarr_nodes import Node, entries, node_at
from pksvd_cli.files.formats import ZARR
from pksvd_cli.storage.failures import reading

_MOST_NAMED = 5
_DANGLING = "left out, since it leads to no file, or in a circle"
_UNRELATED = "left out, since it is a link out of the store, to something other than Zarr data"
_STRIPPED = "left out with the metadata"


@dataclass
class StoreCopy:
    """From the store `root` into `folder`. Before `carry`, the caller says what it has dealt with itself.

    written: arrays whose metadata and chunks are in the result already.
    unwanted: for a path that is not to be copied, the start of the note that says why.
    attributes: the new ones of a group.
    documents: the new content of a file.
    outside: the files beyond the store that were copied.
    """

    root: Path
    folder: Path
    stripped: bool
    cropped: bool
    written: set[Path] = field(default_factory=set)
    unwanted: dict[Path, str] = field(default_factory=dict)
    attributes: dict[Path, dict[str, Any]] = field(default_factory=dict)
    documents: dict[Path, bytes] = field(default_factory=dict)
    outside: set[Path] = field(default_factory=set)
    _groups: list[Node] = field(default_factory=list)
    _remarks: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def target(self, path: Path) -> Path:
        return self.folder / path.relative_to(self.root)

    def kept(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return ngff.without_descriptions(attributes) if self.stripped else attributes

    def carry(self) -> list[str]:
        """Copy all but the groups' metadata. Returns notes on what is left out, or is not denoised."""
        self._entry(self.root)
        return [f"{remark}: {_listed(names)}" for remark, names in self._remarks.items()]

    def describe(self) -> None:
        """Write the groups' metadata, the store's own last, since that makes it look whole."""
        for group in reversed(self._groups):
            attributes = deepcopy(self.attributes.get(group.path, group.attributes))
            names = ngff.ome(attributes).get("labels") if group.path.name == "labels" else None
            if names:
                names[:] = [name for name in names if self.target(group.path / name).exists()]
            self._save(group, self.kept(attributes))
            if group.is_consolidated:
                zarr.consolidate_metadata(self.target(group.path))

    def _entry(self, path: Path) -> None:
        if path in self.unwanted:
            self._remark(self.unwanted[path], path)
        elif path.name == zarr_ome_xml.FILE_NAME and links.is_dangling(path):
            raise links.missing_data(self.root, path)
        elif links.is_dangling(path) or links.is_loop(path):
            self._remark(_DANGLING, path)
        elif path.is_file():
            self._file(path)
        elif node := node_at(self.root, path):
            self._node(node)
        elif self._is_unrelated(path):
            self._remark(_UNRELATED, path)
        else:
            for entry in entries(path):
                self._entry(entry)

    def _is_unrelated(self, path: Path) -> bool:
        outside = links.outside_target(self.root, path)
        if outside is None or links.is_annexed(outside):
            return False
        # A plain folder counts only for what the result takes from it.
        return not any(each.is_relative_to(path) for each in (*self.written, *self.documents))

    def _file(self, path: Path) -> None:
        if self._is_unrelated(path):
            self._remark(_UNRELATED, path)
        elif path in self.documents:
            self._place(path).write_bytes(self.documents[path])
        elif self.stripped:
            self._remark(_STRIPPED, path)
        else:
            shutil.copyfile(path, self._place(path))

    def _node(self, node: Node) -> None:
        if not node.is_array:
            self.target(node.path).mkdir(parents=True, exist_ok=True)
            self._groups.append(node)
        elif node.path not in self.written:
            if "labels" in Path(node.name).parts[:-1]:
                self._array(node)
            elif self.stripped:
                self._remark(_STRIPPED, node.path)
                return
            else:
                self._remark(f"copied, and not denoised{' or cropped' if self.cropped else ''}", node.path)
                self._array(node)
        self.outside.update(filter(None, (links.outside_target(self.root, file) for file in node.files)))
        for entry in node.entries():
            self._entry(entry)

    def _array(self, node: Node) -> None:
        self.target(node.path).mkdir(parents=True, exist_ok=True)
        self._save(node, self.kept(node.attributes))
        for path, outside in node.chunk_files():
            if outside is None or links.is_annexed(outside):
                shutil.copyfile(path, self._place(path))
            else:
                self._outside_chunk(node, path)

    def _outside_chunk(self, node: Node, path: Path) -> None:
        """Take a file from beyond the store only if it decodes as this chunk."""
        key = path.relative_to(node.path).as_posix()
        place = tuple(map(int, re.findall(r"\d+", key)))[: len(node.description["shape"])]
        try:
            with reading(ZARR.name):
                array = open_array(node.path)
                region = chunk_region(array, place)
                values = array[region]
        except InputError as error:
            raise InputError(f"{node.name}/{key} is a link out of the store, to no chunk that can be read") from error
        if array.metadata.encode_chunk_key(place) != key or not values.size:
            self._remark(_UNRELATED, path)
        elif array.shards:
            # Decoding a shard skips whatever its index does not name, so only what was decoded is passed on.
            self._place(path)
            zarr.open_array(self.target(node.path), mode="r+")[region] = values
        else:
            shutil.copyfile(path, self._place(path))

    def _save(self, node: Node, attributes: dict[str, Any]) -> None:
        if attributes != node.attributes or node.is_consolidated:
            node.save(self.target(node.path), attributes)
            return
        for file in node.files:
            shutil.copyfile(file, self.target(file))

    def _place(self, path: Path) -> Path:
        """Make room for a copy of this file, and keep track of where it came from."""
        if outside := links.outside_target(self.root, path):
            self.outside.add(outside)
        self.target(path).parent.mkdir(parents=True, exist_ok=True)
        return self.target(path)

    def _remark(self, remark: str, path: Path) -> None:
        self._remarks[remark].append(path.relative_to(self.root).as_posix())


def _listed(names: list[str]) -> str:
    if len(names) > _MOST_NAMED:
        return f"{', '.join(names[:_MOST_NAMED])} and {len(names) - _MOST_NAMED:,} more"
    return ", ".join(names)
