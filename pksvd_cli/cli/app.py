"""The group of commands, and how errors become one line and an exit code."""

from collections.abc import Sequence

import click

from pksvd_cli.cli.add_noise import add_noise
from pksvd_cli.cli.bench import bench
from pksvd_cli.cli.compare import compare
from pksvd_cli.cli.console import Console
from pksvd_cli.cli.denoise import denoise
from pksvd_cli.cli.estimate import estimate
from pksvd_cli.cli.inpaint import inpaint
from pksvd_cli.cli.inspect import inspect
from pksvd_cli.cli.learn import learn
from pksvd_cli.cli.options import examples
from pksvd_cli.errors import PksvdError

_EXAMPLES = examples("denoise photo.jpg", "denoise photos/ --report report.html", "denoise --help")
_COMPLETION = """\b
Shell completion (for zsh or fish, change "bash"):
  eval "$(_PKSVD_COMPLETE=bash_source pksvd)"
"""


@click.group(
    commands=[denoise, inpaint, learn, inspect, estimate, add_noise, compare, bench],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=f"{_EXAMPLES}\n\n{_COMPLETION}",
)
@click.version_option(package_name="pksvd", message="pksvd %(version)s")
def pksvd() -> None:
    """Remove noise from images with a dictionary learned from each image itself."""


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command line in this process.

    Parameters
    ----------
    arguments : sequence of str, optional
        The words after `pksvd`. By default they are this process's own, and only then does click expand
        wildcards on Windows.

    Returns
    -------
    int
        The exit code: 0 for success, 1 for a failure, and 2 for wrong usage.
    """
    try:
        exit_code = pksvd.main(arguments, prog_name="pksvd", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        Console().error(error.format_message())
        return error.exit_code
    except PksvdError as error:
        Console().error(str(error))
        return error.exit_code
    except (OSError, MemoryError) as error:
        from pksvd_cli.batch.jobs.job import explain

        Console().error(explain(error))
        return 1
    except SystemExit as error:  # How click ends after shell completion, or when stdout is closed.
        return int(error.code or 0)
    if exit_code:
        return exit_code
    return 1 if Console.results_were_lost else 0
