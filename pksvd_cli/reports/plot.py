"""The figure of `inspect --plot`: the atoms, beside the dictionary's size and error while it was learned."""

import io
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pksvd_cli.reports.mosaic import atom_mosaic
from pksvd_cli.sparse.dictionary import Dictionary

_BLUE = "#0072b2"
_ORANGE = "#d55e00"
_MIN_DPI = 150
_MAX_DPI = 500
# About the height that the atoms get in the figure.
_MOSAIC_INCHES = 5


def dictionary_plot(dictionary: Dictionary, file_format: str, *, by_group: bool) -> bytes:
    """Draw a dictionary.

    Parameters
    ----------
    dictionary : Dictionary
        If it has no learning history, only its atoms are drawn.
    file_format : {"png", "svg", "pdf"}
    by_group : bool
        Order the atoms by their groups, and not only by popularity.

    Returns
    -------
    bytes
        The content of the file.
    """
    mosaic = atom_mosaic(dictionary, by_group=by_group)
    if dictionary.history:
        figure = Figure(figsize=(11, 6), layout="constrained")
        axes = figure.subplot_mosaic([["atoms", "size"], ["atoms", "rmse"]])
        _draw_history(dictionary, axes["size"], axes["rmse"])
    else:
        figure = Figure(figsize=(6, 6), layout="constrained")
        axes = figure.subplot_mosaic([["atoms"]])

    order = "group" if by_group else "popularity"
    axes["atoms"].imshow(mosaic, interpolation="auto")
    axes["atoms"].set_title(f"{dictionary.size} atoms, by {order}")
    axes["atoms"].set_axis_off()

    # Large dictionaries get more dots, so that each atom keeps its pixels.
    dpi = min(max(_MIN_DPI, len(mosaic) / _MOSAIC_INCHES), _MAX_DPI)
    encoded = io.BytesIO()
    figure.savefig(encoded, format=file_format, dpi=dpi)
    return encoded.getvalue()


def _draw_history(dictionary: Dictionary, size_axes: Axes, rmse_axes: Axes) -> None:
    sizes = [step.size for step in dictionary.history]
    _draw_curve(size_axes, sizes, "Atoms")
    size_axes.set_ylim(0, 1.1 * max(*sizes, 1))

    errors = [step.rmse for step in dictionary.history]
    _draw_curve(rmse_axes, errors, "Training RMSE")
    if dictionary.target_rmse is not None:
        rmse_axes.axhline(dictionary.target_rmse, color=_ORANGE, linestyle="--", label="Target")
        rmse_axes.legend(frameon=False)


def _draw_curve(axes: Axes, values: Sequence[float], label: str) -> None:
    iterations = range(1, len(values) + 1)
    axes.plot(iterations, values, marker="o", markersize=3, color=_BLUE)
    axes.set(xlabel="Iteration", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
