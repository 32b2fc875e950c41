"""What each stage adds on Set12, and whether the network ever does worse than `--untrained`."""

from argparse import Namespace
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
from common import argument_parser, denoised, noisy_pairs, parse_with_parts, print_header, print_row, psnr, read_set

from pksvd_cli import Dictionary
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.presets import Kind, build_preset
from pksvd_cli.learning.initialisation import overcomplete_dct
from pksvd_cli.stages.dictionary import SparseCoding


def scores(images: list[np.ndarray], sigma: float, **options: Any) -> np.ndarray:
    return np.array([psnr(clean, denoised(noisy, sigma, **options)) for clean, noisy in noisy_pairs(images, sigma)])


def stages(options: Namespace) -> None:
    images = read_set(options.data / "set12")
    preset = build_preset("balanced")
    every_stage = preset.stages[Kind.GENERAL]
    coding = every_stage[0]
    assert isinstance(coding, SparseCoding)
    dct = Dictionary(np.vstack([np.ones(64), overcomplete_dct(64, coding.atoms - 1)]), fixed_dc=True)
    print_header("`balanced` at σ = 25, after", "Learned dictionary", "Fixed DCT")
    for count, stage in enumerate(every_stage, 1):
        shortened = replace(preset, stages={Kind.GENERAL: every_stage[:count]})
        with patch.object(DenoiseOptions, "built_preset", shortened):
            print_row(type(stage).__name__, scores(images, 25).mean(), scores(images, 25, dictionary=dct).mean())


def against_untrained(options: Namespace) -> None:
    print_header("Gain over `--untrained`, dB", "σ", "Mean", "Least")
    for name, stride in (("set12", 1), ("bsd68", options.every), ("cbsd68", options.every)):
        images = read_set(options.data / name)[::stride]
        for sigma in options.sigmas:
            gains = scores(images, sigma) - scores(images, sigma, trained=False)
            print_row(f"{name}, {len(images)} images", f"{sigma:g}", gains.mean(), gains.min())


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--every", type=int, default=1, help="take every n-th image of the large sets")
    parser.add_argument("--sigmas", nargs="+", type=float, default=[1, 5, 25, 100])
    options = parse_with_parts(parser, stages, against_untrained)
    for part in options.parts:
        part(options)


if __name__ == "__main__":
    main()
