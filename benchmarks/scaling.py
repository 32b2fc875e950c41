"""Time and peak memory of whole commands, from thumbnails to 100 MP, over formats, noise levels and options."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import imageio.v3 as iio
import numpy as np
import tifffile
from common import PKSVD, measured, median_seconds, parse_with_parts, print_header, print_row, run_command
from skimage import data as pictures

from pksvd_cli.files import images
from pksvd_cli.noise.synthetic import add_noise

# 1.5 GiB.
ADDRESS_SPACE_CAP = 3 << 29


def photo(height: int, width: int, sigma: float = 15) -> np.ndarray:
    """The astronaut, mirrored out to this size."""
    padding = (0, max(0, height - 512)), (0, max(0, width - 512)), (0, 0)
    return add_noise(np.pad(pictures.astronaut(), padding, "symmetric")[:height, :width], sigma)


def row(label: str, megapixels: float, *words: object) -> None:
    cost = measured([*PKSVD, *map(str, words)])
    print_row(label, cost.seconds, cost.seconds / megapixels, round(cost.mebibytes))


def header(title: str) -> None:
    print_header(title, "Seconds", "Per megapixel", "Peak MiB")


def sizes(folder: Path) -> None:
    header("`denoise --sigma 15`")
    for label, height, width in (("512×512", 512, 512), ("6 MP", 2000, 3000), ("24 MP", 4000, 6000)):
        path = folder / f"{label}.jpg"
        iio.imwrite(path, photo(height, width), quality=98, subsampling=0)
        row(f"{label} colour JPEG", height * width / 1e6, "denoise", path, "--sigma", 15)
    row("24 MP colour JPEG, noise measured", 24, "denoise", folder / "24 MP.jpg", "--overwrite")
    for side in (5000, 10_000):
        path = folder / f"{side}.tif"
        tifffile.imwrite(path, photo(side, side)[..., 1])
        row(f"{side**2 // 10**6} MP grey TIFF", side**2 / 1e6, "denoise", path, "--sigma", 15)
    for planes in (50, 200):
        path = folder / f"{planes}.tif"
        stack = add_noise(np.tile(pictures.camera().astype(np.uint16) + 100, (planes, 1, 1)), 15)
        tifffile.imwrite(path, stack, imagej=True, metadata={"axes": "ZYX"})
        row(f"{planes} planes of 512×512, 16 bits", stack.size / 1e6, "denoise", path, "--sigma", 15)


def raw_file(folder: Path) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests/files"))
    from raw_samples import BAYER, NEUTRAL, dng_bytes, exposed, filtered

    light = (photo(4000, 6000, 0) / np.float32(255)) ** 2.2 * NEUTRAL
    path = folder / "24.dng"
    path.write_bytes(dng_bytes(exposed(filtered(light, BAYER), 600, 0), BAYER))
    header("`denoise`")
    row("24 MP Bayer DNG", 24, "denoise", path)


def capped_zarr(folder: Path, plane_counts: Sequence[int] = (32, 64)) -> None:
    """Planes of 1024×1024 in float64, under `ulimit -v`."""
    import zarr

    header("Zarr, `--preset fast --sigma 15`")
    scene = np.tile(pictures.camera().astype(np.float64), (2, 2))
    for planes in plane_counts:
        path = folder / f"{planes}.zarr"
        array = zarr.create_array(path, shape=(planes, 1024, 1024), chunks=(8, 256, 256), dtype="f8", compressors=None)
        for first in range(0, planes, 8):
            array[first : first + 8] = add_noise(np.stack([scene] * 8), 15, first)
        capped = ["prlimit", f"--as={ADDRESS_SPACE_CAP}"]
        cost = measured([*capped, *PKSVD, "denoise", path, "--sigma", "15", "--preset", "fast"])
        print_row(f"{array.nbytes / 2**30:g} GiB", cost.seconds, cost.seconds / array.size * 1e6, round(cost.mebibytes))


def huge_zarr(folder: Path) -> None:
    capped_zarr(folder, [512])


def thumbnails(folder: Path) -> None:
    paths = [folder / f"{index}.png" for index in range(200)]
    for index, path in enumerate(paths):
        iio.imwrite(path, add_noise(pictures.astronaut()[index : index + 64, 2 * index : 2 * index + 64], 15))

    def denoise(*inputs: Path) -> int:
        return run_command([*PKSVD, "denoise", *inputs, "--sigma", "15", "-o", f"{folder}/out/", "--overwrite"])

    one_call = median_seconds(lambda: denoise(*paths), 1)
    loop = median_seconds(lambda: [denoise(path) for path in paths], 1)
    print_header("200 images of 64×64", "One call", "A shell loop", "×")
    print_row("seconds", one_call, loop, loop / one_call)


def options(folder: Path) -> None:
    def timed(label: str, *words: object) -> None:
        """The label starts with the command."""
        row(f"`{label}`", 1.05, label.split()[0], *words)

    header("1024×1024 grey")
    clean = folder / "clean.png"
    noisy = folder / "noisy.png"
    saved = folder / "atoms.npz"
    iio.imwrite(clean, photo(1024, 1024, 0)[..., 1])
    for sigma in (2, 100, 25):
        iio.imwrite(noisy, photo(1024, 1024, sigma)[..., 1])
        for choice in ("", "--preset paper", "--method ksvd", "--method subksvd"):
            timed(f"denoise --sigma {sigma} {choice}", noisy, "--overwrite", "--sigma", sigma, *choice.split())

    with_sigma = (noisy, "--overwrite", "--sigma", 25)
    timed("denoise", noisy, "--overwrite")
    for kind in ("json", "html"):
        timed(f"denoise --report r.{kind}", *with_sigma, "--report", folder / f"r.{kind}")
    timed("estimate", noisy)
    timed("compare", clean, noisy)
    timed("add-noise", clean, "-o", folder / "added.png", "--sigma", 25)
    timed("learn", noisy, "-o", saved)
    timed("learn --method subksvd", clean, "-o", saved, "--overwrite", "--method", "subksvd", "--target-rmse", 4)
    timed("learn --atoms 4096", noisy, "-o", saved, "--overwrite", "--atoms", 4096)
    timed("denoise --dictionary, 4096 atoms", *with_sigma, "--dictionary", saved)
    timed("inspect --plot, 4096 atoms", saved, "--plot", folder / "atoms.png")


def formats(folder: Path) -> None:
    header("Reading and writing 12 MP colour")
    eight_bits = photo(3000, 4000, 3)
    sixteen_bits = eight_bits * np.uint16(257)
    cases = (eight_bits, ("png", "tif", "jpg", "webp", "bmp", "ppm", "npy")), (sixteen_bits, ("png", "tif"))
    for pixels, kinds in cases:
        np.save(folder / "pixels.npy", pixels)
        for kind in kinds:
            path = folder / f"{pixels.dtype}.{kind}"
            images.write(images.read(folder / "pixels.npy"), path)
            row(f"{kind}, {pixels.dtype}", 12, "denoise", path, "--sigma", 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    chosen = parse_with_parts(parser, sizes, raw_file, capped_zarr, huge_zarr, thumbnails, options, formats)
    for part in chosen.parts:
        with TemporaryDirectory() as scratch:
            part(Path(scratch))


if __name__ == "__main__":
    main()
