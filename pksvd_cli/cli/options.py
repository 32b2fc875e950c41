"""Options that several commands share, and their types. Nothing here loads NumPy."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pksvd_cli.batch.inputs.amounts import Amount
from pksvd_cli.errors import UsageError
from pksvd_cli.files.formats import MAX_PIXELS
from pksvd_cli.learning.settings import METHODS

if TYPE_CHECKING:
    from pksvd_cli.batch.jobs.job import Reader
    from pksvd_cli.noise.model import Detector

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# An unreadable input is that input's failure, not wrong usage, so click is not to check.
PATH = click.Path(readable=False, allow_dash=True)
FILE = click.Path(readable=False, path_type=Path)


class AmountType(click.ParamType):
    """A quantity in pixel values (`25`), or as a percentage of the full range (`10%`)."""

    name = "amount"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Amount:
        try:
            return Amount.parse(str(value))
        except UsageError as error:
            self.fail(str(error), param, ctx)


class Number(click.ParamType):
    """A finite number that is `least` or more, and more than `above`. Click's ranges let NaN and infinity through."""

    name = "number"

    def __init__(
        self, kind: click.ParamType = click.FLOAT, *, least: float = -math.inf, above: float = -math.inf
    ) -> None:
        self._kind = kind
        self._least = least
        self._above = above

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = self._kind.convert(value, param, ctx)
        if not -math.inf < number < math.inf:
            self.fail(f"it must be finite, not {value}", param, ctx)
        if number < self._least:
            self.fail(f"it must be {self._least:g} or more, not {value}", param, ctx)
        if number <= self._above:
            self.fail(f"it must be above {self._above:g}, not {value}", param, ctx)
        return number


class CommaSeparated(click.ParamType):
    """Values such as `15,25,50`, as a tuple."""

    name = "list"

    def __init__(self, item_type: click.ParamType) -> None:
        self._item_type = item_type

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[Any, ...]:
        items = value.split(",") if isinstance(value, str) else value
        return tuple(self._item_type.convert(item, param, ctx) for item in items)


WHOLE = Number(click.INT, least=0)
COUNT = Number(click.INT, least=1)


def examples(*commands: str) -> str:
    """The end of a help page, with these command lines."""
    # \b keeps click from refilling the paragraph.
    lines = ["\b", "Examples:"]
    lines += [f"  pksvd {command}" for command in commands]
    return "\n".join(lines)


def together(*options: Decorator) -> Decorator:
    """One decorator that adds all these options, which the help then lists in this order."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=PATH)
method = click.option(
    "--method",
    type=click.Choice(METHODS),
    default=METHODS[0],
    show_default=True,
    help="How the dictionary is learned. subksvd chooses its size by itself.",
)
match_intensity = click.option(
    "--match-intensity", is_flag=True, help="Fit the reference's scale and offset to the image before scoring."
)
recursive = click.option("-r", "--recursive", is_flag=True, help="Look in subfolders too.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace outputs that exist. Never replaces an input.")
report = click.option("--report", type=FILE, metavar="FILE", help="Write a report: .html, .json or .csv.")
threads = click.option("--threads", type=COUNT, metavar="N", help="Cores to use.  [default: all]")
seed = click.option("--seed", type=WHOLE, default=0, metavar="N", help="The same seed gives the same bytes.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print results as JSON, one object per line.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Print only errors, and JSON if asked.")
reading = together(
    click.option("--axes", metavar="AXES", help="What a stack's axes are, such as ZYX, TCYX or YXS."),
    click.option(
        "--data-range",
        type=Number(above=0),
        metavar="R",
        help="What 100% means, and the peak of PSNR.  [default: from the bit depth]",
    ),
    click.option(
        "--no-data",
        type=float,
        metavar="VALUE",
        help="Pixels of this value take no part, and stay as they are.  [default: as the file declares]",
    ),
    click.option(
        "--max-pixels",
        type=COUNT,
        default=MAX_PIXELS,
        show_default=True,
        metavar="N",
        help="Refuse planes that are larger.",
    ),
)
detector = together(
    click.option("--gain", type=Number(above=0), metavar="G", help="Your detector's pixel values per photon."),
    click.option(
        "--read-noise",
        type=Number(least=0),
        metavar="S",
        help="With --gain: its read noise, in pixel values.",
    ),
    click.option("--offset", type=Number(), metavar="B", help="With --gain: the pixel value of no light."),
)


@dataclass(frozen=True)
class Reading:
    """The values of the `reading` options."""

    axes: str | None
    data_range: float | None
    no_data: float | None
    max_pixels: int

    def reader(self) -> Reader:
        """What reads the inputs with these settings."""
        from pksvd_cli.batch.jobs.job import Reader
        from pksvd_cli.files.layout import checked_axes

        axes = None if self.axes is None else checked_axes(self.axes)
        return Reader(axes, self.max_pixels, self.data_range, self.no_data)


@dataclass(frozen=True)
class Detecting:
    """The values of the `detector` options."""

    gain: float | None
    read_noise: float | None
    offset: float | None

    def detector(self) -> Detector | None:
        """The Poisson–Gaussian model that the user gave, if any."""
        if self.gain is None:
            if self.read_noise is not None or self.offset is not None:
                raise UsageError("--read-noise and --offset need --gain")
            return None
        from pksvd_cli.noise.model import Detector

        return Detector(self.gain, self.read_noise or 0.0, self.offset or 0.0)


def gathered_in(arguments: type) -> Decorator:
    """Call a command with one dataclass of all its values, so that their types are checked where they are used."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def call_with_dataclass(**values: Any) -> Any:
            return command(arguments(**values))

        return call_with_dataclass

    return decorate


def is_given(value: object) -> bool:
    """Whether an option has a value. Click gives None for one that was left out, or False if it is a flag."""
    return value is not None and value is not False


def refuse_together(**two_options: object) -> None:
    """Raise UsageError if both were given. Each keyword is an option's name, with `_` for `-`."""
    if all(is_given(value) for value in two_options.values()):
        first, second = (name.replace("_", "-") for name in two_options)
        raise UsageError(f"--{first} and --{second} cannot be used together")


def check_box(option: str, box: tuple[int, ...] | None) -> None:
    """Raise UsageError unless the option was left out, or names a region."""
    if box and (len(box) != 4 or 0 in box[2:]):
        raise UsageError(f"{option} takes X,Y,W,H with a width and a height of 1 or more, as in 100,50,256,256")


def refuse_terminal_for_image() -> None:
    """Raise UsageError unless stdout can take an image."""
    if sys.stdout is None:
        raise UsageError("stdout is closed: pass --output FILE")
    if sys.stdout.isatty():
        raise UsageError("stdout is a terminal, which cannot take an image: redirect it, or pass --output FILE")
