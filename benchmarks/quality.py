"""PSNR and SSIM of the presets beside `bm3d`, on the same white noise.

`bm3d` takes about two hours of processor time for all of it. `--every` compares on a part of the large sets,
and `--cache` keeps its scores for the next run.
"""

import json
from pathlib import Path

import bm3d
import numpy as np
from common import noisy_set, parser, print_header, print_row, psnr, read_set, run

from pksvd_cli.metrics import ssim

RUNS = {
    "set12": ((5, 15, 25, 50, 75, 100), ("paper", "fast", "balanced", "best")),
    "bsd68": ((15, 25, 50), ("balanced",)),
    "cbsd68": ((15, 25, 50), ("balanced",)),
}


def scores(clean, result):
    return psnr(clean, result), ssim(clean, np.clip(result, 0, 255))


def peer_scores(clean, noisy, sigma, saved):
    if saved and saved.exists():
        return json.loads(saved.read_text())
    profile = bm3d.BM3DProfile()
    profile.num_threads = 1  # With more, its result varies from run to run.
    result = scores(clean, (bm3d.bm3d_rgb if clean.ndim == 3 else bm3d.bm3d)(noisy, sigma, profile))
    if saved:
        saved.write_text(json.dumps(result))
    return result


def cell(rows):
    return "{:.2f} / {:.4f}".format(*np.mean(rows, axis=0))


def compare(name, options):
    data, every, cache = options.data, options.every, options.cache
    (sigmas, presets), clean = RUNS[name], read_set(data / name)
    compared = range(0, len(clean), every if len(clean) > 12 else 1)
    table = {}
    for sigma in (sigmas := [sigma for sigma in sigmas if sigma in (options.sigmas or sigmas)]):
        noisy = noisy_set(clean, sigma)
        if not options.no_peer:
            peer = [
                peer_scores(clean[i], noisy[i], sigma, cache and cache / f"{name}-{sigma}-{i}.json") for i in compared
            ]
            table.setdefault(f"`bm3d`, {len(compared)} images", []).append(cell(peer))
        for preset in (preset for preset in presets if preset in (options.presets or presets)):
            ours = np.array([scores(x, run(y, sigma, preset=preset)) for x, y in zip(clean, noisy, strict=True)])
            for images in dict.fromkeys([compared, range(len(clean))]):
                table.setdefault(f"`{preset}`, {len(images)} images", []).append(cell(ours[list(images)]))
    print_header(f"{name}, dB / SSIM", *(f"σ = {sigma}" for sigma in sigmas))
    for label, cells in table.items():
        print_row(label, *cells)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=RUNS, default=list(RUNS))
    arguments.add_argument("--every", type=int, default=1, help="run bm3d on every n-th image of the large sets")
    arguments.add_argument("--cache", type=Path, help="a folder for bm3d's scores")
    arguments.add_argument("--sigmas", nargs="+", type=int, help="only these")
    arguments.add_argument("--no-peer", action="store_true", help="leave out bm3d")
    arguments.add_argument("--presets", nargs="+", help="only these")
    options = arguments.parse_args()
    if options.cache:
        options.cache.mkdir(exist_ok=True)
    for name in options.sets:
        compare(name, options)
