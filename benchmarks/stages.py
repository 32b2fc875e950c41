"""What each stage adds on Set12, and whether the network ever does worse than `--untrained`."""

from dataclasses import replace

import numpy as np
from common import noisy_set, parser, print_header, print_row, psnr, read_set, run

from pksvd_cli import Dictionary
from pksvd_cli.denoising.presets import PRESETS
from pksvd_cli.learning.starts import overcomplete_dct


def scores(clean, sigma, **options):
    return np.array([psnr(x, run(y, sigma, **options)) for x, y in zip(clean, noisy_set(clean, sigma), strict=True)])


def stages(options):
    clean, preset = read_set(options.data / "set12"), PRESETS["balanced"]
    dct = Dictionary(np.vstack([np.ones(64), overcomplete_dct(64, preset.stages[0].atoms - 1)]), fixed_dc=True)
    print_header("`balanced` at σ = 25, after", "Learned dictionary", "Fixed DCT")
    for count, stage in enumerate(preset.stages, 1):
        PRESETS["partial"] = replace(preset, stages=preset.stages[:count])
        print_row(
            type(stage).__name__, *(scores(clean, 25, preset="partial", dictionary=each).mean() for each in (None, dct))
        )


def against_untrained(options):
    print_header("Gain over `--untrained`, dB", "σ", "Mean", "Least")
    for name, every in (("set12", 1), ("bsd68", options.every), ("cbsd68", options.every)):
        clean = read_set(options.data / name)[::every]
        for sigma in options.sigmas:
            gains = scores(clean, sigma) - scores(clean, sigma, trained=False)
            print_row(f"{name}, {len(clean)} images", f"{sigma:g}", gains.mean(), gains.min())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (stages, against_untrained)}
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments.add_argument("--every", type=int, default=1, help="take every n-th image of the large sets")
    arguments.add_argument("--sigmas", nargs="+", type=float, default=[1, 5, 25, 100])
    chosen = arguments.parse_args()
    for part in chosen.only:
        parts[part](chosen)
