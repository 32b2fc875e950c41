"""`pksvd inspect`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pksvd_cli.cli import options
from pksvd_cli.cli.console import Console
from pksvd_cli.errors import UsageError

if TYPE_CHECKING:
    from pksvd_cli.sparse.dictionary import Dictionary

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


@click.command(epilog=options.examples("inspect series.npz", "inspect series.npz --plot atoms.png"))
@click.argument("file", metavar="FILE.npz", type=options.FILE)
@click.option("--plot", type=options.FILE, metavar="FILE", help="Draw the atoms and the history: .png, .svg or .pdf.")
@click.option(
    "--sort",
    type=click.Choice(["popularity", "group"]),
    help="The order of the atoms in the plot.  [default: by group if there are groups]",
)
@options.overwrite
@options.as_json
def inspect(file: Path, plot: Path | None, sort: str | None, overwrite: bool, as_json: bool) -> int:
    """Describe and draw a saved dictionary.

    Prints its size, method, groups, coherence, use of atoms and learning history.
    """
    if plot and plot.suffix.lower() not in _PLOT_SUFFIXES:
        raise UsageError(f"{plot}: a plot's name must end in .png, .svg or .pdf")

    from pksvd_cli.files.dictionaries import load_dictionary
    from pksvd_cli.reports.dictionary_facts import dictionary_facts, dictionary_lines

    dictionary = load_dictionary(file)
    if plot:
        _write_plot(dictionary, file, plot, sort, overwrite=overwrite)
    facts = {"input": str(file), **dictionary_facts(dictionary)}
    Console(as_json=as_json).result(dictionary_lines(facts), facts)
    return 0


def _write_plot(dictionary: Dictionary, file: Path, plot: Path, sort: str | None, *, overwrite: bool) -> None:
    """Draw the dictionary that was read from `file`, and write the figure to `plot`."""
    from pksvd_cli.batch.outputs.targets import Existing, Target, claim_targets
    from pksvd_cli.batch.outputs.writing import write_content
    from pksvd_cli.reports.plot import dictionary_plot

    claim_targets([Target(plot, "the plot")], [file], Existing.chosen(overwrite=overwrite))
    if sort is None:
        sort = "popularity" if dictionary.groups is None else "group"
    file_format = plot.suffix.removeprefix(".").lower()
    content = dictionary_plot(dictionary, file_format, by_group=sort == "group")
    write_content(plot, content, [file], overwrite=overwrite)
