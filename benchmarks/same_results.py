"""Whether this checkout gives the results of another, for each preset and kind of input.

    git worktree add build/before COMMIT
    python benchmarks/same_results.py build/before

It is for changes that should alter no result. Only the documented calls and commands are used.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from scipy import ndimage
from skimage import data

ROOT = Path(__file__).parents[1]
PRESETS = ("fast", "balanced", "best", "paper")
Case = tuple[str, Callable[[], np.ndarray]]


def inputs() -> dict[str, tuple[np.ndarray, dict[str, Any]]]:
    """Each kind of input, with the arguments that it needs."""
    rng = np.random.default_rng(0)
    grey = data.camera()[60:260, 150:390].astype(float)
    colour = data.astronaut()[20:220, 130:370].astype(float)
    channels = {"channel_axis": -1}

    def as_bytes(values: np.ndarray) -> np.ndarray:
        return values.round().clip(0, 255).astype(np.uint8)

    grain = ndimage.gaussian_filter(rng.normal(0, 30, colour.shape), (0.8, 0.8, 0.6))
    sites = np.tile([[0, 1], [1, 2]], (100, 120))
    mosaic = np.take_along_axis(colour * [0.5, 1, 0.6], sites[..., None], 2)[..., 0]
    pan = np.array([data.camera()[100 + 2 * step :, 200 + step :][:96, :112] for step in range(10)], float)
    captioned = rng.normal(grey, 12)
    captioned[:48] = 255 * (data.page()[20:68, :240] > 110)
    gaps = rng.normal(grey, 15).astype(np.float32)
    gaps[30:60, 40:90] = np.nan
    specks = as_bytes(rng.normal(grey, 8))
    specks[rng.random(grey.shape) < 0.02] = 255
    return {
        "grey, told": (as_bytes(rng.normal(grey, 25)), {"sigma": 25}),
        "grey": (as_bytes(rng.normal(grey, 15)), {}),
        "grey as colour": (np.dstack([as_bytes(rng.normal(grey, 15))] * 3), channels),
        "colour": (as_bytes(rng.normal(colour, 20)), channels),
        "photo": (as_bytes(colour + grain), channels),
        "bands": (rng.normal(np.dstack([colour, grey, grey[::-1]]), 10), channels),
        "photons": (rng.poisson(grey / 8).astype(np.uint16), {}),
        "uneven": (rng.normal(grey, np.linspace(4, 25, 240)), {}),
        "banding": (rng.normal(grey, 10) + rng.normal(0, 6, (200, 1)), {}),
        "mosaic": ((rng.poisson(4 * mosaic) * 8 + 500).astype(np.uint16), {}),
        "text": (captioned, {}),
        "gaps": (gaps, {}),
        "specks": (specks, {}),
        "tiny": (rng.normal(grey[:5, :7], 10), {"sigma": 10}),
        "huge integers": (rng.normal(grey, 10).astype(np.int64) + 2**60, {}),
        "stack": (rng.normal(pan, 20).astype(np.float32), {}),
        "colour stack": (as_bytes(rng.normal(np.stack([colour[:80, :96]] * 5), 20)), channels),
        "hyperstack": (rng.poisson(np.stack([pan[:4]] * 3) / 4).astype(np.uint16), {}),
    }


def call_cases() -> Iterator[Case]:
    from pksvd_cli import Detector, denoise, estimate_noise, inpaint

    images = inputs()
    for kind, (image, arguments) in images.items():
        for preset in PRESETS:
            yield f"{kind}, {preset}", partial(denoise, image, preset=preset, **arguments)
    choices: dict[str, dict[str, Any]] = {
        "untrained": {"trained": False},
        "weak": {"strength": 0.6, "colour_strength": 0.9},
        "strong": {"strength": 1.4, "colour_strength": 2},
        "outliers": {"remove_outliers": True},
        "by plane": {"plane_by_plane": True, "dtype": "float32", "method": "ksvd"},
    }
    for kind in ("specks", "photo", "mosaic", "stack", "bands"):
        image, arguments = images[kind]
        for name, choice in choices.items():
            yield f"{kind}, {name}", partial(denoise, image, preset="fast", **arguments, **choice)
    for kind in ("uneven", "photo", "banding", "text", "stack"):
        image, arguments = images[kind]
        yield f"{kind}, own model", partial(denoise, image, noise=estimate_noise(image, **arguments), **arguments)
    yield "detector", partial(denoise, images["photons"][0], detector=Detector(1, 0.5))
    yield "map", partial(denoise, images["uneven"][0], noise=np.linspace(0, 25, 240))
    for kind in ("gaps", "colour", "stack"):
        image, arguments = images[kind]
        mask = np.zeros(image.shape[-2:] if kind == "stack" else image.shape[:2], bool)
        mask[60:66, 10:80] = True
        for preset in PRESETS:
            yield f"{kind}, inpaint, {preset}", partial(inpaint, image, mask, preset=preset, **arguments)
        yield f"{kind}, inpaint and denoise", partial(inpaint, image, mask, 15, preset="fast", **arguments)
    rng = np.random.default_rng(1)
    large = np.tile(data.camera(), (3, 5)).astype(float)
    yield "tiled", partial(denoise, rng.normal(large, np.linspace(8, 20, 2560)), preset="fast")
    yield "13 million pixels", partial(denoise, rng.normal([large[:1024, :1024]] * 13, 15), preset="fast")


def command_cases(folder: Path) -> Iterator[Case]:
    images = inputs()

    def run(kind: str, line: str) -> np.ndarray:
        source = folder / "input.tif"
        result = folder / "result.tif"
        image, arguments = images[kind]
        tifffile.imwrite(source, image, photometric="rgb" if "channel_axis" in arguments else "minisblack")
        command, *words = line.split()
        shared = [str(source), "-o", str(result), "--preset", "fast", "--overwrite", "--quiet"]
        subprocess.run([sys.executable, "-P", "-m", "pksvd_cli", command, *shared, *words], check=True)
        return tifffile.imread(result)

    for kind, line in (
        ("photo", "denoise --dtype uint16"),
        ("photons", "denoise"),
        ("uneven", "denoise --crop 33,21,70,60"),
        ("stack", "denoise --sigma 5% --crop 9,20,50,40"),
        ("specks", "denoise --remove-outliers --crop 33,21,70,60"),
        ("specks", "denoise --no-data 255"),
        ("gaps", "inpaint --sigma 15 --crop 60,40,70,60"),
    ):
        yield f"{kind}, {line}", partial(run, kind, line)


def record(path: Path) -> None:
    cases = [*call_cases(), *command_cases(path.parent)]
    results: dict[str, Any] = {name: compute() for name, compute in cases}
    np.savez(path, **results)


def results_of(checkout: Path, path: Path) -> Any:
    path.parent.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"PYTHONPATH": str(checkout.absolute())}
    subprocess.run([sys.executable, __file__, str(checkout), "--record", str(path)], env=environment, check=True)
    return np.load(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path, help="the other checkout, or the results that were recorded from it")
    parser.add_argument("--record", type=Path, help="only save the results of the package that Python finds")
    options = parser.parse_args()
    if options.record:
        record(options.record)
        return
    folder = ROOT / "build" / "same_results"
    before = np.load(options.other) if options.other.is_file() else results_of(options.other, folder / "before.npz")
    after = results_of(ROOT, folder / "after.npz")
    different = [name for name in before if before[name].tobytes() != after[name].tobytes()]
    for name in different:
        gap = np.abs(np.subtract(after[name], before[name], dtype=float))
        print(f"{name}: {np.mean(gap > 0):.2%} of the values differ, by up to {np.nanmax(gap):.3g}")
    print(f"{len(before) - len(different)} of {len(before)} results have the same bytes")


if __name__ == "__main__":
    main()
