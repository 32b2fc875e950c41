"""PSNR and SSIM of the presets beside `bm3d`, on the same white noise.

`bm3d` takes about two hours of processor time for all of it. `--every` compares on a part of the large sets,
and `--cache` keeps its scores for the next run.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import argument_parser, denoised, noisy_pairs, print_header, print_row, psnr, read_set
from peers import bm3d_on_one_thread

from pksvd_cli.metrics import ssim

# PSNR and SSIM.
Scores = tuple[float, float]


class Protocol(NamedTuple):
    sigmas: tuple[int, ...]
    presets: tuple[str, ...]


SETS = {
    "set12": Protocol((5, 15, 25, 50, 75, 100), ("paper", "fast", "balanced", "best")),
    "bsd68": Protocol((15, 25, 50), ("balanced",)),
    "cbsd68": Protocol((15, 25, 50), ("balanced",)),
}


def scores(clean: np.ndarray, result: np.ndarray) -> Scores:
    return psnr(clean, result), ssim(clean, np.clip(result, 0, 255))


def peer_scores(clean: np.ndarray, noisy: np.ndarray, sigma: float, saved: Path | None) -> Scores:
    if saved and saved.exists():
        return json.loads(saved.read_text())
    result = scores(clean, bm3d_on_one_thread(noisy, sigma))
    if saved:
        saved.write_text(json.dumps(result))
    return result


def cell(rows: list[Scores]) -> str:
    mean_psnr, mean_ssim = np.mean(rows, axis=0)
    return f"{mean_psnr:.2f} / {mean_ssim:.4f}"


def compare(name: str, options: argparse.Namespace) -> None:
    images = read_set(options.data / name)
    sigmas = [sigma for sigma in SETS[name].sigmas if not options.sigmas or sigma in options.sigmas]
    presets = [preset for preset in SETS[name].presets if not options.presets or preset in options.presets]
    stride = options.every if len(images) > 12 else 1
    compared = range(0, len(images), stride)

    table = defaultdict(list)
    for sigma in sigmas:
        pairs = noisy_pairs(images, sigma)
        if not options.no_peer:
            theirs = []
            for index in compared:
                saved = options.cache / f"{name}-{sigma}-{index}.json" if options.cache else None
                theirs.append(peer_scores(*pairs[index], sigma, saved))
            table[f"`bm3d`, {len(compared)} images"].append(cell(theirs))
        for preset in presets:
            ours = [scores(clean, denoised(noisy, sigma, preset=preset)) for clean, noisy in pairs]
            if stride > 1:
                table[f"`{preset}`, {len(compared)} images"].append(cell(ours[::stride]))
            table[f"`{preset}`, {len(ours)} images"].append(cell(ours))

    print_header(f"{name}, dB / SSIM", *(f"σ = {sigma}" for sigma in sigmas))
    for label, cells in table.items():
        print_row(label, *cells)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--every", type=int, default=1, help="run bm3d on every n-th image of the large sets")
    parser.add_argument("--cache", type=Path, help="a folder for bm3d's scores")
    parser.add_argument("--sigmas", nargs="+", type=int, help="only these")
    parser.add_argument("--no-peer", action="store_true", help="leave out bm3d")
    parser.add_argument("--presets", nargs="+", help="only these")
    options = parser.parse_args()
    if options.cache:
        options.cache.mkdir(exist_ok=True)
    for name in options.sets:
        compare(name, options)


if __name__ == "__main__":
    main()
