"""`pksvd inspect`"""

from pathlib import Path

import click

from pksvd_cli.cli import options
from pksvd_cli.cli.console import Console
from pksvd_cli.errors import UsageError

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
        from pksvd_cli.batch.outputs.targets import Existing, Target, claim_targets
        from pksvd_cli.batch.outputs.writing import write_content
        from pksvd_cli.reports.plot import dictionary_plot

        claim_targets([Target(plot, "the plot")], [file], Existing.chosen(overwrite=overwrite))
        by_group = sort == "group" if sort else dictionary.groups is not None
        write_content(
            plot, dictionary_plot(dictionary, plot.suffix[1:].lower(), by_group=by_group), [file], overwrite=overwrite
        )
    facts = {"input": str(file), **dictionary_facts(dictionary)}
    Console(as_json=as_json).result(dictionary_lines(facts), facts)
    return 0
