"""Time against the peers, taking turns on the same input with the same threads. Figures are medians."""

import os

# SPAMS's own OpenBLAS picks a slow kernel on some processors, and is fastest with BLAS on one thread.
os.environ.setdefault("OPENBLAS_CORETYPE", "Haswell")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import sys
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import imageio.v3 as iio
import numpy as np
from common import (
    PKSVD,
    noisy_set,
    parser,
    print_header,
    print_row,
    psnr,
    read_set,
    run,
    side_by_side,
    started,
)
from numpy.lib.stride_tricks import sliding_window_view
from peers import DENOISERS, Avx2Bm3d, ours, peak_memory
from skimage import data as pictures
from threadpoolctl import threadpool_info

from pksvd_cli import Dictionary, estimate_noise, learn_dictionary, sparse_code
from pksvd_cli.learning.settings import AS_PUBLISHED, METHODS
from pksvd_cli.machine import available_cores
from pksvd_cli.noise.synthetic import add_noise

SIGMA, BOATS = 25, 9
# (its σ, step, range): from its fastest settings to its best.
AVX2_SETTINGS = [(35, 8, 9), (35, 4, 9), (35, 3, 12), (35, 3, 16), (35, 1, 20)]
BM3D_SCRIPT = """import sys, bm3d, numpy as np
from PIL import Image
result = bm3d.bm3d(np.asarray(Image.open(sys.argv[1]), float), 25)
Image.fromarray(result.round().clip(0, 255).astype(np.uint8)).save(sys.argv[2])"""


def denoisers(options):
    grey = read_set(options.data / "set12")[BOATS]
    for clean, names in ((grey, DENOISERS), (pictures.astronaut(), ("fast", "balanced", "best", "bm3d", "DnCNN"))):
        noisy, colour = add_noise(clean.astype(np.float32), SIGMA), clean.ndim == 3
        calls = {name: partial(DENOISERS[name], noisy, SIGMA) for name in names}
        side_by_side({name: call for name, call in calls.items() if name != "bm3d"}, 1)
        seconds, results = side_by_side(calls, 3)
        print_header(
            f"512×512 {'colour' if colour else 'grey'}, all cores", "dB", "Seconds", "× bm3d", "× DnCNN", "Peak MiB"
        )
        for name in names:
            ratios = (f"{seconds[peer] / seconds[name]:.1f}" for peer in ("bm3d", "DnCNN"))
            score = "" if name == "DnCNN" else psnr(clean, results[name])
            print_row(name, score, f"{seconds[name]:.3f}", *ratios, round(peak_memory(name, colour)))


def one_core(options):
    """The Set12 mean, and the time for a 512×512 image."""
    clean = read_set(options.data / "set12")
    peer, pairs = Avx2Bm3d(options.avx2_python), list(zip(clean, noisy_set(clean, SIGMA), strict=True))

    def own(preset, noisy):
        start = perf_counter()
        return ours(preset, 1)(noisy, SIGMA), perf_counter() - start

    calls = {preset: partial(own, preset) for preset in ("fast", "balanced", "best", "paper")}
    for sigma, step, reach in AVX2_SETTINGS:
        calls[f"AVX2 BM3D, step {step}, range {reach}"] = partial(peer, its_sigma=sigma, step=step, reach=reach)
    scores, seconds = {name: [] for name in calls}, {name: [] for name in calls}
    for image, noisy in pairs * 2:
        for name, call in calls.items():
            result, taken = call(noisy)
            scores[name].append(psnr(image, result))
            seconds[name] += [taken] * (len(image) == 512)
    points = {name: (median(seconds[name]), np.mean(scores[name])) for name in calls}
    fastest = min(time for name, (time, score) in points.items() if "AVX2" in name and round(score, 2) >= 29.75)
    print_header("Set12, one core", "dB", "Seconds", "× the peer at 29.75 dB")
    for name, (time, score) in points.items():
        print_row(name, score, f"{time:.3f}", fastest / time)
    if options.plot:
        from plot import plot_quality_against_time

        plot_quality_against_time(points, pairs, options.plot)


def _patches(options):
    image = read_set(options.data / "set12")[BOATS] / 255
    patches = sliding_window_view(image, (8, 8)).reshape(-1, 64)
    return np.random.default_rng(0).permutation(patches - patches.mean(axis=1, keepdims=True))


def _rmse(signals, codes, atoms):
    return float(np.sqrt(np.mean((signals - codes @ atoms) ** 2)))


def _online_dictionary(patches, threads):
    """SPAMS's learner: 10 passes at 5 atoms a patch."""
    import spams

    settings = {"K": 256, "mode": 3, "lambda1": 5, "batchsize": 512, "iter": 10 * len(patches) // 512}
    return spams.trainDL(patches.T, numThreads=threads, verbose=False, **settings).T


def coding(options):
    import spams

    patches, threads = _patches(options), available_cores()
    dictionaries = {
        "K-SVD's": learn_dictionary(patches[:40_000], method="ksvd", sparsity=5),
        "SPAMS's": Dictionary(_online_dictionary(patches[:40_000], threads)),
    }
    print_header("255,025 patches, 256 atoms", "Dictionary", "Seconds", "SPAMS", "×", "RMSE against SPAMS")
    for sparsity in (3, 10):
        for name, dictionary in dictionaries.items():
            columns = np.asfortranarray(dictionary.atoms.T)
            calls = {
                "ours": partial(sparse_code, patches, dictionary, sparsity=sparsity),
                # Left to its defaults for the other two limits, SPAMS sometimes stops at once.
                "spams": partial(
                    spams.omp, patches.T, columns, L=sparsity, eps=1e-12, lambda1=1e-12, numThreads=threads
                ),
            }
            seconds, codes = side_by_side(calls, 5)
            errors = [_rmse(patches, each, dictionary.atoms) for each in (codes["ours"], codes["spams"].T)]
            times, ratio = (f"{time:.3f}" for time in seconds.values()), seconds["spams"] / seconds["ours"]
            print_row(f"{sparsity} atoms each", name, *times, ratio, f"{errors[0] / errors[1] - 1:+.2%}")


def learning(options):
    """The peers make 10 passes at 5 atoms a patch, or stop earlier if they think that they have converged."""
    from sklearn.decomposition import MiniBatchDictionaryLearning

    patches = _patches(options)
    train, test = patches[:40_000], patches[40_000:80_000]
    online = MiniBatchDictionaryLearning(256, alpha=0.1, max_iter=10, batch_size=512, random_state=0)
    calls = {
        "`learn_dictionary`": lambda: learn_dictionary(train, sparsity=5).atoms,
        "K-SVD as published, 60 iterations": lambda: (
            learn_dictionary(train, method="ksvd", sparsity=5, iterations=60, **AS_PUBLISHED).atoms
        ),
        "SPAMS `trainDL`": partial(_online_dictionary, train, available_cores()),
    }
    seconds, atoms = side_by_side(calls, 5)
    for known, more in zip(
        (seconds, atoms), side_by_side({"scikit-learn": lambda: online.fit(train).components_}, 1), strict=True
    ):
        known.update(more)
    print_header("40,000 patches, 256 atoms", "Test RMSE", "Seconds", "÷ ours")
    for name, time in seconds.items():
        error = _rmse(test, sparse_code(test, atoms[name], sparsity=5), Dictionary(atoms[name]).atoms)
        print_row(name, f"{error:.5f}", time, time / seconds["`learn_dictionary`"])


def methods(options):
    clean = np.tile(read_set(options.data / "set12")[BOATS], (2, 2))
    print_header("1 MP, seconds", *METHODS)
    for sigma in (2, 25):
        calls = {method: partial(run, add_noise(clean, sigma), sigma, method=method) for method in METHODS}
        print_row(f"σ = {sigma}", *side_by_side(calls, 3)[0].values())


def commands(options):
    with TemporaryDirectory() as folder:
        noisy, out = f"{folder}/noisy.png", f"{folder}/out.png"
        iio.imwrite(noisy, add_noise(read_set(options.data / "set12")[BOATS].astype(np.uint8), SIGMA))
        denoise = [*PKSVD, "denoise", noisy, "-o", out, "--overwrite", "--sigma", "25"]
        click = [sys.executable, "-c", "import click"]
        print_header("Command", "Seconds", "Peer", "Seconds", "Peer ÷ ours")
        for name, own, peer_name, peer, repeats in (
            (
                "denoise, 512×512",
                denoise,
                "a bm3d script",
                [sys.executable, "-c", BM3D_SCRIPT, noisy, out],
                3,
            ),
            ("--help", [*PKSVD, "--help"], "import click", click, 21),
            ("a usage error", [*PKSVD, "denoise", noisy, "--sigma", "-1"], "import click", click, 21),
        ):
            started(own).wait()
            calls = {
                "ours": lambda own=own: started(own).wait(),
                "peer": lambda peer=peer: started(peer).wait(),
            }
            seconds, _ = side_by_side(calls, repeats)
            print_row(
                name,
                f"{seconds['ours']:.3f}",
                peer_name,
                f"{seconds['peer']:.3f}",
                seconds["peer"] / seconds["ours"],
            )
        first = ["env", f"NUMBA_CACHE_DIR={folder}/cache", *denoise[:-2]]
        print_row("first run, compiling", side_by_side({0: lambda: started(first).wait()}, 1)[0][0], "", "", "")


def threads(options):
    grey, colour = read_set(options.data / "set12")[BOATS], pictures.astronaut()
    print_header("Two threads against one", "×")
    for name, clean, preset in (
        ("grey", grey, "fast"),
        ("grey", grey, "balanced"),
        ("grey", grey, "best"),
        ("grey", grey, "paper"),
        ("colour", colour, "balanced"),
        ("grey 2048×2048", np.tile(grey, (4, 4)), "balanced"),
    ):
        noisy = add_noise(clean.astype(np.float32), SIGMA)
        calls = {count: partial(ours(preset, count), noisy, SIGMA) for count in (1, 2)}
        seconds, _ = side_by_side(calls, 3 if preset == "best" or len(clean) > 512 else 11)
        print_row(f"{preset}, {name}", seconds[1] / seconds[2])


def blind(options):
    print_header("balanced", "Estimate ÷ blind run", "Blind ÷ with σ")
    paths = "cc15/d800_iso3200_1_real.png", "microscopy/noisy/confocal_fish_3.png"
    images = {Path(path).stem: iio.imread(options.data / path) for path in paths}
    for name, noisy in (images | {"BSD68, white noise": add_noise(read_set(options.data / "bsd68")[0], 15)}).items():
        estimate = partial(estimate_noise, noisy, channel_axis=-1 if noisy.ndim == 3 else None)
        seconds, _ = side_by_side(
            {"estimate": estimate, "blind": partial(run, noisy), "σ": partial(run, noisy, 15)}, 11
        )
        print_row(name, seconds["estimate"] / seconds["blind"], seconds["blind"] / seconds["σ"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (denoisers, one_core, coding, learning, methods, commands, threads, blind)}
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments.add_argument("--avx2-python", help="a Python that has vapoursynth-bm3dcpu; one_core needs it")
    arguments.add_argument("--plot", type=Path, help="where one_core draws PSNR against time")
    chosen = arguments.parse_args()
    if "one_core" in chosen.only and not chosen.avx2_python:
        arguments.error("one_core needs --avx2-python")
    for part in chosen.only:
        parts[part](chosen)
    print(
        "\nBLAS:",
        *sorted({f"{pool['prefix']} {pool.get('architecture', '')}" for pool in threadpool_info()}),
        sep="\n- ",
    )
