"""From the command's arguments to the list of images that they mean."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pksvd_cli.files.formats import EXTENSIONS, image_suffix, is_zarr, looks_like_image

STREAM = "-"
DENOISED_SUFFIX = "_denoised"
INPAINTED_SUFFIX = "_inpainted"
RESIDUAL_SUFFIX = "_residual"
_OUR_NAME = re.compile(
    rf"(.*?)(?:_crop(?:_\d+){{4}})?(?:{DENOISED_SUFFIX}|{INPAINTED_SUFFIX}|{RESIDUAL_SUFFIX})", re.DOTALL
)


@dataclass(frozen=True)
class Source:
    """One input.

    folder: the argument under which it was found, if it was not named itself.
    content: the bytes of stdin or of a pipe, which can be read only once.
    problem: why it cannot be used, where listing alone shows that.
    """

    path: Path
    folder: Path | None = None
    content: bytes | None = field(default=None, repr=False)
    problem: str | None = None

    @property
    def relative(self) -> Path:
        return self.path.relative_to(self.folder) if self.folder else Path(self.path.name)

    @property
    def file(self) -> Path:
        """What must not be written over. The shell may have opened a file as stdin."""
        return Path("/dev/stdin") if self.content is not None else self.path


def split_name(path: Path) -> tuple[str, str]:
    """Stem and image extension. `a.ome.tif` has the stem `a`, and `subject01.happy` has no extension."""
    if image_suffix(path.name) not in EXTENSIONS:
        return path.name, ""
    # A result is not packed with gzip.
    name = Path(path.stem) if path.suffix.lower() == ".gz" else path
    stem = (
        name.stem.removesuffix(Path(name.stem).suffix) if name.stem.lower().endswith((".ome", ".fits")) else name.stem
    )
    return stem, name.name[len(stem) :]


def named_source(argument: str) -> Source:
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
    """A folder of images, which a Zarr is not. Unlike `Path.is_dir`, this never raises."""
    return argument != STREAM and os.path.isdir(argument) and not is_zarr(argument)  # noqa: PTH112


def find_sources(arguments: Sequence[str], *, recursive: bool, leave_out: Iterable[Path] = ()) -> list[Source]:
    """Named files as they are, and each folder's images in sorted order. No path comes twice."""
    closed = {os.path.realpath(folder) for folder in leave_out}
    sources: dict[Path, Source] = {}
    for argument in dict.fromkeys(arguments):
        if is_folder(argument):
            folder = Path(argument)
            advice = "" if recursive else " (--recursive looks in its subfolders)"
            found = list(_walk(folder, folder, recursive, closed))
            found = found or [Source(folder, problem=f"this folder has no images to work on{advice}")]
        else:
            found = [named_source(argument)]
        for source in found:
            sources.setdefault(source.path.absolute(), source)
    return list(sources.values())


def earlier_outputs(arguments: Sequence[str]) -> list[str]:
    """The arguments that are results of other arguments, as `*.png` gives on a second run."""
    results = _results_among(list(map(Path, arguments)))
    return [argument for argument in arguments if Path(argument) in results]


def _results_among(paths: list[Path]) -> set[Path]:
    """Those that have the name that we give to a result or a residual of another of them."""
    stems = {path: str(path.parent / split_name(path)[0]) for path in paths}
    known = set(stems.values())
    return {path for path, stem in stems.items() if (found := _OUR_NAME.fullmatch(stem)) and found[1] in known}


def _walk(folder: Path, root: Path, recursive: bool, closed: set[str]) -> Iterator[Source]:
    """`closed` holds the folders not to enter, among them those above, to which a link may lead back."""
    try:
        paths = sorted(folder.iterdir())
        subfolders = {path for path in paths if path.is_dir()}
    except OSError as error:
        yield Source(folder, problem=f"cannot be listed: {error.strerror}")
        return
    closed = closed | {os.path.realpath(folder)}
    results = _results_among(paths)
    for path in paths:
        if path.name.startswith(".") or path in results:
            continue
        if path in subfolders and is_zarr(path):
            yield Source(path, root)
        elif path in subfolders:
            if recursive and os.path.realpath(path) not in closed:
                yield from _walk(path, root, recursive, closed)
        # A broken link is worth naming, but opening a pipe or a device could block for ever.
        elif (path.is_file() or not path.exists()) and looks_like_image(path):
            yield Source(path, root)
