"""The figure of `inspect --plot`: the atoms, beside the dictionary's size and error while it was learned."""

import io

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pksvd_cli.reports.mosaic import atom_mosaic
from pksvd_cli.sparse.dictionary import Dictionary

_BLUE, _ORANGE = "#0072b2", "#d55e00"


def dictionary_plot(dictionary: Dictionary, file_format: str, *, by_group: bool) -> bytes:
    mosaic = atom_mosaic(dictionary, by_group=by_group)
    layout = [["atoms", "size"], ["atoms", "rmse"]] if dictionary.history else [["atoms"]]
    figure = Figure(figsize=(11 if dictionary.history else 6, 6), layout="constrained")
    axes = figure.subplot_mosaic(layout)  # type: ignore[arg-type]

    axes["atoms"].imshow(mosaic, interpolation="auto")
    axes["atoms"].set_title(f"{dictionary.size} atoms, by {'group' if by_group else 'popularity'}")
    axes["atoms"].set_axis_off()

    if dictionary.history:
        sizes, errors = zip(*dictionary.history, strict=True)
        for name, values, label in (("size", sizes, "Atoms"), ("rmse", errors, "Training RMSE")):
            axes[name].plot(range(1, len(values) + 1), values, marker="o", markersize=3, color=_BLUE)
            axes[name].set(xlabel="Iteration", ylabel=label)
            axes[name].xaxis.set_major_locator(MaxNLocator(integer=True))
            axes[name].spines[["top", "right"]].set_visible(False)
            axes[name].grid(alpha=0.25)
        axes["size"].set_ylim(0, 1.1 * max(*sizes, 1))
        if dictionary.target_rmse is not None:
            axes["rmse"].axhline(dictionary.target_rmse, color=_ORANGE, linestyle="--", label="Target")
            axes["rmse"].legend(frameon=False)

    encoded = io.BytesIO()
    # Large dictionaries get more dots, so that each atom keeps its pixels.
    figure.savefig(encoded, format=file_format, dpi=min(max(150, len(mosaic) / 5), 500))
    return encoded.getvalue()
