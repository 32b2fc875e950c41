"""Where each result goes."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pksvd_cli.batch.inputs.sources import STREAM, Source, is_folder, split_name
from pksvd_cli.batch.jobs.job import blamed_on_options
from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.files import images
from pksvd_cli.files.formats import EXTENSIONS, PNG, ZARR, format_for_extension, image_suffix
from pksvd_cli.files.layout import Header


class Destination:
    """The meaning of `-o` or `--residual`: one file, a folder that mirrors the inputs, or beside them.

    `suffix` marks a name that lies beside its input.
    """

    def __init__(self, option: str, typed: str | None, arguments: Sequence[str], suffix: str) -> None:
        self._suffix = suffix
        self.file: Path | None = None
        self.folder: Path | None = None
        self._several_arguments = len(arguments) > 1
        if typed is None:
            return
        path = Path(typed)
        one_image = len(arguments) == 1 and not is_folder(arguments[0])
        if typed == STREAM:
            raise UsageError(f"{option} cannot go to stdout" + ("" if one_image else " for several images"))
        if one_image and path.suffix.lower() == ZARR.extension:
            self.file = path
        elif is_folder(path) or typed.endswith(("/", os.sep)) or not path.suffix:
            self.folder = path
        elif one_image:
            format_for_extension(path.suffix)
            self.file = path
        elif path.suffix.lower() in EXTENSIONS:
            raise UsageError(f"{option} must be a folder for a folder or for several images, not {typed}")
        else:
            self.folder = path

    def path_for(self, source: Source, tag: str, extension: str) -> Path:
        """`tag` is added to the name wherever the name is ours to choose."""
        if self.file:
            return self.file
        stem = ("stdin" if source.content is not None else split_name(source.path)[0]) + tag
        if source.folder is None and self.folder is None:
            return source.path.with_name(stem + self._suffix + extension)
        return self._mirror(source.folder) / source.relative.parent / (stem + extension)

    def _mirror(self, folder: Path | None) -> Path:
        if self.folder and not (folder and self._several_arguments):
            return self.folder
        assert folder is not None
        unnamed = folder.name in ("", "..")
        name = folder.resolve().name if unnamed else folder.name
        if self.folder:
            return self.folder / name
        return (folder / ".." if unnamed else folder.parent) / (name + self._suffix)


def checked_extension(header: Header, extension: str) -> str:
    """`extension` with its dot. Raises UsageError if that format cannot hold the data."""
    with blamed_on_options():
        images.check_writable(header, extension)
    return "." + extension.removeprefix(".")


def default_extension(header: Header, source: Source) -> str:
    """The input's own, if that can hold the result. An ordinary picture with no image extension gives a PNG."""
    own = split_name(source.path)[1]
    format = images.default_format(header)
    with suppress(InputError, UsageError):
        if own and images.check_writable(header, image_suffix(source.path.name)) == format:
            return own
        if not own and source.content is None and not format.extra:
            return images.check_writable(header, PNG.extension).extension
    return format.extension
