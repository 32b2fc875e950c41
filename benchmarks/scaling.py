"""Time and peak memory of whole commands, from thumbnails to 100 MP, over formats, noise levels and options."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import imageio.v3 as iio
import numpy as np
import tifffile
from common import PKSVD, measured, print_header, print_row, started
from common import side_by_side as timed
from skimage import data as pictures

from pksvd_cli.files import images
from pksvd_cli.noise.synthetic import add_noise


def photo(height, width, sigma=15):
    return add_noise(
        np.pad(pictures.astronaut(), ((0, max(0, height - 512)), (0, max(0, width - 512)), (0, 0)), "symmetric")[
            :height, :width
        ],
        sigma,
    )


def row(label, megapixels, *words):
    cost = measured([*PKSVD, *map(str, words)])
    print_row(label, cost.seconds, cost.seconds / megapixels, round(cost.mebibytes))


def header(title):
    print_header(title, "Seconds", "Per megapixel", "Peak MiB")


def sizes(folder):
    header("`denoise --sigma 15`")
    for label, height, width in (("512×512", 512, 512), ("6 MP", 2000, 3000), ("24 MP", 4000, 6000)):
        iio.imwrite(folder / f"{label}.jpg", photo(height, width), quality=98, subsampling=0)
        row(f"{label} colour JPEG", height * width / 1e6, "denoise", folder / f"{label}.jpg", "--sigma", 15)
    row("24 MP colour JPEG, noise measured", 24, "denoise", folder / "24 MP.jpg", "--overwrite")
    for side in (5000, 10_000):
        tifffile.imwrite(path := folder / f"{side}.tif", photo(side, side)[..., 1])
        row(f"{side**2 // 10**6} MP grey TIFF", side**2 / 1e6, "denoise", path, "--sigma", 15)
    for planes in (50, 200):
        stack = add_noise(np.tile(pictures.camera().astype(np.uint16) + 100, (planes, 1, 1)), 15)
        tifffile.imwrite(path := folder / f"{planes}.tif", stack, imagej=True, metadata={"axes": "ZYX"})
        row(f"{planes} planes of 512×512, 16 bits", stack.size / 1e6, "denoise", path, "--sigma", 15)


def raw_file(folder):
    sys.path.append(str(Path(__file__).parents[1] / "tests/files"))
    from raw_samples import BAYER, NEUTRAL, dng_bytes, exposed, filtered

    light = (photo(4000, 6000, 0) / np.float32(255)) ** 2.2 * NEUTRAL
    (path := folder / "24.dng").write_bytes(dng_bytes(exposed(filtered(light, BAYER), 600, 0), BAYER))
    header("`denoise`")
    row("24 MP Bayer DNG", 24, "denoise", path)


def capped_zarr(folder, plane_counts=(32, 64)):
    """Planes of 1024×1024 in float64, with `ulimit -v` at 1.5 GiB."""
    import zarr

    header("Zarr, `--preset fast --sigma 15`")
    scene = np.tile(pictures.camera().astype(np.float64), (2, 2))
    for planes in plane_counts:
        array = zarr.create_array(
            path := folder / f"{planes}.zarr",
            shape=(planes, 1024, 1024),
            chunks=(8, 256, 256),
            dtype="f8",
            compressors=None,
        )
        for first in range(0, planes, 8):
            array[first : first + 8] = add_noise(np.stack([scene] * 8), 15, first)
        cost = measured(["prlimit", f"--as={3 << 29}", *PKSVD, "denoise", path, "--sigma", "15", "--preset", "fast"])
        print_row(f"{array.nbytes / 2**30:g} GiB", cost.seconds, cost.seconds / array.size * 1e6, round(cost.mebibytes))


def huge_zarr(folder):
    capped_zarr(folder, [512])


def thumbnails(folder):
    paths = [folder / f"{index}.png" for index in range(200)]
    for index, path in enumerate(paths):
        iio.imwrite(path, add_noise(pictures.astronaut()[index : index + 64, 2 * index : 2 * index + 64], 15))

    def denoise(*inputs):
        return started([*PKSVD, "denoise", *inputs, "--sigma", "15", "-o", f"{folder}/out/", "--overwrite"]).wait()

    seconds, _ = timed({"one": lambda: denoise(*paths), "loop": lambda: [denoise(path) for path in paths]}, 1)
    print_header("200 images of 64×64", "One call", "A shell loop", "×")
    print_row("seconds", seconds["one"], seconds["loop"], seconds["loop"] / seconds["one"])


def options(folder):
    header("1024×1024 grey")
    clean, noisy, saved = folder / "clean.png", folder / "noisy.png", folder / "atoms.npz"
    iio.imwrite(clean, photo(1024, 1024, 0)[..., 1])
    for sigma in (2, 100, 25):
        iio.imwrite(noisy, photo(1024, 1024, sigma)[..., 1])
        for words in ("", "--preset paper", "--method ksvd", "--method subksvd"):
            command = "denoise", noisy, "--overwrite", "--sigma", sigma
            row(f"`denoise --sigma {sigma} {words}`", 1.05, *command, *words.split())
    for label, *words in (
        ("denoise", noisy, "--overwrite"),
        *((f"denoise --report r.{kind}", *command[1:], "--report", folder / f"r.{kind}") for kind in ("json", "html")),
        ("estimate", noisy),
        ("compare", clean, noisy),
        ("add-noise", clean, "-o", folder / "added.png", "--sigma", 25),
        ("learn", noisy, "-o", saved),
        (
            "learn --method subksvd",
            clean,
            "-o",
            saved,
            "--overwrite",
            "--method",
            "subksvd",
            "--target-rmse",
            4,
        ),
        ("learn --atoms 4096", noisy, "-o", saved, "--overwrite", "--atoms", 4096),
        ("denoise --dictionary, 4096 atoms", *command[1:], "--dictionary", saved),
        ("inspect --plot, 4096 atoms", saved, "--plot", folder / "atoms.png"),
    ):
        row(f"`{label}`", 1.05, label.split()[0], *words)


def formats(folder):
    header("Reading and writing 12 MP colour")
    for kind, scale in (
        *((kind, 1) for kind in ("png", "tif", "jpg", "webp", "bmp", "ppm", "npy")),
        ("png", 257),
        ("tif", 257),
    ):
        pixels = photo(3000, 4000, 3) * (np.uint16 if scale > 1 else np.uint8)(scale)
        np.save(folder / "pixels.npy", pixels)
        images.write(images.read(folder / "pixels.npy"), path := folder / f"{scale}.{kind}")
        row(f"{kind}, {pixels.dtype}", 12, "denoise", path, "--sigma", 0)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sizes, raw_file, capped_zarr, huge_zarr, thumbnails, options, formats)}
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    for name in arguments.parse_args().only:
        with TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
