"""Choosing the folder, the name and the extension of each result."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pksvd_cli.batch.inputs.sources import STREAM, Source, has_folder_extension, is_folder, split_name, stem_of
from pksvd_cli.batch.jobs.job import blamed_on_options
from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.files import images
from pksvd_cli.files.formats import EXTENSIONS, PNG, folder_format, format_for_extension, image_suffix
from pksvd_cli.files.layout import Header


class Destination:
    """The meaning of `-o` or `--residual`: one file, a folder that mirrors the inputs, or beside them.

    Parameters
    ----------
    option : str
        The option's name, for error messages.
    typed : str or None
        Its value. None puts each result beside its input.
    arguments : sequence of str
        The command's inputs, as they were typed.
    suffix : str
        What marks the name of a file or a folder that lies beside its input.

    Attributes
    ----------
    file, folder : Path or None
        What `typed` names. At most one of them is set.
    """

    def __init__(self, option: str, typed: str | None, arguments: Sequence[str], suffix: str) -> None:
        self._suffix = suffix
        self._has_several_arguments = len(arguments) > 1
        self.file: Path | None = None
        self.folder: Path | None = None
        if typed is None:
            return
        if _names_a_file(option, typed, arguments):
            self.file = Path(typed)
        else:
            self.folder = Path(typed)

    def path_for(self, source: Source, tag: str, extension: str) -> Path:
        """The path of one input's result. `tag` is added to the name wherever the name is ours to choose."""
        if self.file:
            return self.file
        stem = "stdin" if source.content is not None else stem_of(source.path)
        stem += tag
        if source.folder:
            return self._mirror_of(source.folder) / source.relative.parent / (stem + extension)
        if self.folder:
            return self.folder / (stem + extension)
        return _outside_stores(source.path.with_name(stem + self._suffix + extension))

    def _mirror_of(self, input_folder: Path) -> Path:
        """The folder that takes the results of the images in `input_folder`."""
        if self.folder and not self._has_several_arguments:
            return self.folder
        if input_folder.name in ("", ".."):  # `.` and `..` show neither the folder's name nor its parent.
            name = input_folder.resolve().name
            parent = input_folder / ".."
        else:
            name = input_folder.name
            parent = input_folder.parent
        if self.folder:
            return self.folder / name
        return _outside_stores(parent / (name + self._suffix))


def _outside_stores(path: Path) -> Path:
    """A place inside a folder that is an image moves beside the outermost one: `s.zarr/A/0` becomes `s_A_0`."""
    real = Path(os.path.realpath(path.parent), path.name)
    store = next((folder for folder in reversed(real.parents) if folder.name and folder_format(folder)), None)
    if store is None:
        return path
    beside = store.with_name("_".join([stem_of(store), *real.relative_to(store).parts]))
    is_below = not path.is_absolute() and beside.is_relative_to(Path.cwd())
    return beside.relative_to(Path.cwd()) if is_below else beside


def _names_a_file(option: str, typed: str, arguments: Sequence[str]) -> bool:
    """Whether the option's value is one image, and not a folder of them. Raises UsageError if it can be neither."""
    path = Path(typed)
    is_one_image = len(arguments) == 1 and not is_folder(arguments[0])
    if typed == STREAM:
        case = "" if is_one_image else " for several images"
        raise UsageError(f"{option} cannot go to stdout{case}")
    if is_one_image and has_folder_extension(path):
        return True
    if is_folder(path) or typed.endswith(("/", os.sep)) or not path.suffix:
        return False
    if is_one_image:
        format_for_extension(path.suffix)
        return True
    if path.suffix.lower() in EXTENSIONS:
        raise UsageError(f"{option} must be a folder for a folder or for several images, not {typed}")
    return False


def checked_extension(header: Header, extension: str) -> str:
    """`extension` with its dot. Raises UsageError if that format cannot hold the data."""
    with blamed_on_options():
        images.check_writable(header, extension)
    return "." + extension.removeprefix(".")


def default_extension(header: Header, source: Source) -> str:
    """The input's own, if that can hold the result. An ordinary picture with no image extension gives a PNG."""
    _, own_extension = split_name(source.path)
    default = images.default_format(header)
    with suppress(InputError, UsageError):
        if own_extension:
            if images.check_writable(header, image_suffix(source.path.name)) == default:
                return own_extension
        elif source.content is None and not default.extra:
            return images.check_writable(header, PNG.extension).extension
    return default.extension
