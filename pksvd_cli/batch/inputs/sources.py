"""From the command's arguments to the list of images that they mean."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pksvd_cli.files.formats import EXTENSIONS, folder_format, image_suffix, looks_like_image

STREAM = "-"
DENOISED_SUFFIX = "_denoised"
INPAINTED_SUFFIX = "_inpainted"
RESIDUAL_SUFFIX = "_residual"

# The stem of an input, then `_crop_X_Y_W_H` if the result is a crop, and then one of our suffixes.
_RESULT_STEM = re.compile(
    rf"(?P<input>.*?)(?:_crop(?:_\d+){{4}})?(?:{DENOISED_SUFFIX}|{INPAINTED_SUFFIX}|{RESIDUAL_SUFFIX})", re.DOTALL
)
# The first halves of double extensions, as in `a.ome.tif` and `a.fits.fz`.
_INNER_EXTENSIONS = (".ome", ".fits")


@dataclass(frozen=True)
class Source:
    """One input.

    Attributes
    ----------
    path : Path
        Where it is, or `-` for stdin.
    folder : Path or None
        The argument under which it was found, if it was not named itself.
    content : bytes or None
        The bytes of stdin or of a pipe, which can be read only once.
    problem : str or None
        Why it cannot be used, where listing alone shows that.
    """

    path: Path
    folder: Path | None = None
    content: bytes | None = field(default=None, repr=False)
    problem: str | None = None

    @property
    def relative(self) -> Path:
        """Its place below `folder`, or else its name."""
        return self.path.relative_to(self.folder) if self.folder else Path(self.path.name)

    @property
    def file(self) -> Path:
        """What must not be written over. The shell may have opened a file as stdin."""
        return Path("/dev/stdin") if self.content is not None else self.path

    @property
    def regular_file(self) -> Path | None:
        """The file whose permissions a result inherits. Stdin and pipes have none."""
        return self.path if self.content is None else None


def split_name(path: Path) -> tuple[str, str]:
    """The stem and the image extension. `a.ome.tif` has the stem `a`, and `subject01.happy` has no extension."""
    if image_suffix(path.name) not in EXTENSIONS:
        return path.name, ""
    if path.suffix.lower() == ".gz":
        path = Path(path.stem)  # A result is not packed with gzip.
    stem = path.stem
    if stem.lower().endswith(_INNER_EXTENSIONS):
        stem = Path(stem).stem
    return stem, path.name.removeprefix(stem)


def stem_of(path: Path) -> str:
    """The name without its image extension."""
    stem, _ = split_name(path)
    return stem


def named_source(argument: str) -> Source:
    """The input that one argument names. Stdin and pipes are read at once."""
    path = Path(argument)
    if argument == STREAM:
        if sys.stdin is None or sys.stdin.isatty():
            return Source(path, content=b"", problem="no image is piped to stdin")
        return Source(path, content=sys.stdin.buffer.read())
    with suppress(OSError):  # Reading it as a file will tell what is wrong.
        if path.is_fifo():
            return Source(path, content=path.read_bytes())
    return Source(path)


def is_folder(argument: str | Path) -> bool:
    """A folder of images, and not one that is a single image. Unlike `Path.is_dir`, this never raises."""
    return argument != STREAM and os.path.isdir(argument) and not is_folder_image(argument)  # noqa: PTH112


def is_folder_image(path: str | Path) -> bool:
    """Whether a folder exists there that is one image, as a Zarr is."""
    return folder_format(path) is not None


def has_folder_extension(path: Path) -> bool:
    """Whether the name is that of a format whose images are folders, such as `a.zarr`."""
    format = EXTENSIONS.get(path.suffix.lower())
    return format is not None and format.is_folder


def find_sources(arguments: Sequence[str], *, recursive: bool, leave_out: Iterable[Path] = ()) -> list[Source]:
    """List the images that a command's arguments mean.

    Parameters
    ----------
    arguments : sequence of str
        Files, folders, or `-` for stdin.
    recursive : bool
        Whether subfolders are entered.
    leave_out : iterable of Path
        Subfolders that are not entered, such as the one that takes the results.

    Returns
    -------
    list of Source
        Named files as they are, and each folder's images in sorted order. No path comes twice.
    """
    excluded = {os.path.realpath(folder) for folder in leave_out}
    sources: dict[Path, Source] = {}
    for argument in dict.fromkeys(arguments):
        for source in _sources_of(argument, recursive, excluded):
            sources.setdefault(source.path.absolute(), source)
    return list(sources.values())


def earlier_outputs(arguments: Sequence[str]) -> list[str]:
    """The arguments that are results of other arguments, as `*.png` gives on a second run."""
    results = _results_among([Path(argument) for argument in arguments])
    return [argument for argument in arguments if Path(argument) in results]


def _sources_of(argument: str, recursive: bool, excluded: set[str]) -> list[Source]:
    """A folder with no image gives one source that says so."""
    if not is_folder(argument):
        return [named_source(argument)]
    folder = Path(argument)
    found = list(_walk(folder, folder, recursive, excluded))
    if found:
        return found
    problem = "this folder has no images to work on"
    if not recursive:
        problem += " (--recursive looks in its subfolders)"
    return [Source(folder, problem=problem)]


def _results_among(paths: list[Path]) -> set[Path]:
    """Those that have the name that we give to a result or a residual of another of them."""
    stems = {path: str(path.parent / stem_of(path)) for path in paths}
    known_stems = set(stems.values())
    results = set()
    for path, stem in stems.items():
        match = _RESULT_STEM.fullmatch(stem)
        if match and match["input"] in known_stems:
            results.add(path)
    return results


def _walk(folder: Path, root: Path, recursive: bool, excluded: set[str]) -> Iterator[Source]:
    """The images in `folder`, which lies in the argument `root`, without hidden files and earlier results.

    `excluded` holds the real paths of the folders not to enter, among them those above, to which a link may lead back.
    """
    try:
        paths = sorted(folder.iterdir())
        subfolders = {path for path in paths if path.is_dir()}
    except OSError as error:
        yield Source(folder, problem=f"cannot be listed: {error.strerror}")
        return
    excluded = excluded | {os.path.realpath(folder)}
    results = _results_among(paths)
    for path in paths:
        if path.name.startswith(".") or path in results:
            continue
        if path not in subfolders:
            if _is_image_file(path):
                yield Source(path, root)
        elif is_folder_image(path):
            yield Source(path, root)
        elif recursive and os.path.realpath(path) not in excluded:
            yield from _walk(path, root, recursive, excluded)


def _is_image_file(path: Path) -> bool:
    # A broken link is worth naming, but opening a pipe or a device could block for ever.
    is_safe_to_open = path.is_file() or not path.exists()
    return is_safe_to_open and looks_like_image(path)
