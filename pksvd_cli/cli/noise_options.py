"""The options with which a user says what the noise is. Nothing here loads NumPy before it is called."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pksvd_cli.batch.inputs.amounts import Amount
from pksvd_cli.cli import options
from pksvd_cli.errors import UsageError
from pksvd_cli.noise.hints import NOISE_KINDS

if TYPE_CHECKING:
    from pksvd_cli.batch.jobs.given_noise import GivenNoise
    from pksvd_cli.denoising.options import DenoiseOptions


class _KindOrFile(click.Path):
    """A kind stays a string, and anything else is a path. A report shortens it as it does every `click.Path`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value in NOISE_KINDS:
            return value
        path = Path(value)
        is_plain_word = value == path.stem
        if is_plain_word and not os.path.lexists(value):
            self.fail(f"{value!r} is neither a file nor one of {', '.join(NOISE_KINDS)}", param, ctx)
        return path


def added(default: str = "auto") -> options.Decorator:
    """The four options. The help gives `default` as what happens without `--noise`."""
    return options.together(
        click.option(
            "--noise",
            type=_KindOrFile(),
            metavar="KIND|FILE",
            help=f"Measure the noise as one of {', '.join(NOISE_KINDS)}, or use a model from `estimate -o`."
            f"  [default: {default}]",
        ),
        click.option(
            "--noise-from",
            type=options.CommaSeparated(options.WHOLE),
            metavar="X,Y,W,H",
            help="Measure the noise in this region, which holds nothing else.",
        ),
        click.option("--remove-stripes", is_flag=True, help="Offsets of rows and columns are noise, however strong."),
        click.option(
            "--cfa",
            metavar="PATTERN",
            help="The sensor's colour filters, such as RGGB, or none.  [default: as the file declares, or detected]",
        ),
    )


@dataclass(frozen=True)
class NoiseArguments:
    """The values of those options."""

    noise: str | Path | None
    noise_from: tuple[int, int, int, int] | None
    remove_stripes: bool
    cfa: str | None

    @property
    def noise_file(self) -> Path | None:
        return self.noise if isinstance(self.noise, Path) else None

    def check_noise(self, **levels: Amount | float | None) -> None:
        """Refuse what contradicts itself, or one of the options that give the noise's level, such as `sigma`."""
        options.check_box("--noise-from", self.noise_from)
        if self.noise_file and self.noise_from:
            raise UsageError("--noise-from cannot be used with a noise file, which already says what the noise is")
        for name, level in levels.items():
            options.refuse_together(**{name: level}, noise=None if self.noise == "auto" else self.noise)
            options.refuse_together(**{name: level}, noise_from=self.noise_from)

    def noise_settings(self, base: DenoiseOptions) -> tuple[DenoiseOptions, GivenNoise]:
        """`base` with what holds for all images, and what has to be fitted to each."""
        from pksvd_cli.batch.jobs.given_noise import GivenNoise
        from pksvd_cli.noise.model_file import load_noise_models

        models = load_noise_models(self.noise_file) if self.noise_file else ()
        kind = self.noise if isinstance(self.noise, str) else "auto"
        base = replace(base, noise_kind=kind, remove_stripes=self.remove_stripes, cfa=self.cfa)
        # This checks each model against the other options, before any work.
        for model in models:
            base = replace(base, noise=model)
        return base, GivenNoise(models, self.noise_from)
