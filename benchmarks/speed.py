"""Time against the peers, alternating on the same input with the same threads. Figures are medians."""

import os

# SPAMS's own OpenBLAS picks a slow kernel on some processors, and is fastest with BLAS on one thread.
os.environ.setdefault("OPENBLAS_CORETYPE", "Haswell")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import imageio.v3 as iio
import numpy as np
from common import (
    BOATS,
    PKSVD,
    Command,
    argument_parser,
    channel_axis_of,
    denoised,
    median_seconds,
    noisy_pairs,
    parse_with_parts,
    print_header,
    print_row,
    psnr,
    read_set,
    run_command,
    side_by_side,
)
from numpy.lib.stride_tricks import sliding_window_view
from peers import DENOISERS, PRESETS, Avx2Bm3d, peak_memory
from plot import Point, plot_quality_against_time
from skimage import data as pictures
from threadpoolctl import threadpool_info

from pksvd_cli import Dictionary, estimate_noise, learn_dictionary, sparse_code
from pksvd_cli.learning.settings import AS_PUBLISHED, METHODS
from pksvd_cli.machine import available_cores
from pksvd_cli.noise.synthetic import add_noise

SIGMA = 25
TRAINING_PATCHES = 40_000
# (its σ, step, range): from its fastest settings to its best.
AVX2_SETTINGS = [(35, 8, 9), (35, 4, 9), (35, 3, 12), (35, 3, 16), (35, 1, 20)]
# The peer's time is that of its fastest settings that reach this PSNR.
AVX2_PSNR = 29.75
BM3D_SCRIPT = """import sys, bm3d, numpy as np
from PIL import Image
result = bm3d.bm3d(np.asarray(Image.open(sys.argv[1]), float), 25)
Image.fromarray(result.round().clip(0, 255).astype(np.uint8)).save(sys.argv[2])"""


def _boats(options: Namespace) -> np.ndarray:
    return read_set(options.data / "set12")[BOATS]


def _compare_denoisers(kind: str, clean: np.ndarray, names: Sequence[str]) -> None:
    noisy = add_noise(clean.astype(np.float32), SIGMA)
    calls = {name: partial(DENOISERS[name], noisy, SIGMA) for name in names}
    for name, warm_up in calls.items():
        if name != "bm3d":
            warm_up()
    seconds, results = side_by_side(calls, 3)
    print_header(f"512×512 {kind}, all cores", "dB", "Seconds", "× bm3d", "× DnCNN", "Peak MiB")
    for name in names:
        ratios = [f"{seconds[peer] / seconds[name]:.1f}" for peer in ("bm3d", "DnCNN")]
        score = "" if name == "DnCNN" else psnr(clean, results[name])
        print_row(name, score, f"{seconds[name]:.3f}", *ratios, round(peak_memory(name, kind)))


def denoisers(options: Namespace) -> None:
    _compare_denoisers("grey", _boats(options), list(DENOISERS))
    _compare_denoisers("colour", pictures.astronaut(), ("fast", "balanced", "best", "bm3d", "DnCNN"))


def _timed_on_one_core(noisy: np.ndarray, preset: str) -> tuple[np.ndarray, float]:
    start = perf_counter()
    result = denoised(noisy, SIGMA, preset=preset, threads=1)
    return result, perf_counter() - start


def one_core(options: Namespace) -> None:
    """The Set12 mean, and the time for a 512×512 image."""
    pairs = noisy_pairs(read_set(options.data / "set12"), SIGMA)
    peer = Avx2Bm3d(options.avx2_python)
    calls = {preset: partial(_timed_on_one_core, preset=preset) for preset in PRESETS}
    for sigma, step, search_range in AVX2_SETTINGS:
        name = f"AVX2 BM3D, step {step}, range {search_range}"
        calls[name] = partial(peer, its_sigma=sigma, step=step, search_range=search_range)

    scores = defaultdict(list)
    seconds = defaultdict(list)
    for clean, noisy in pairs * 2:
        for name, call in calls.items():
            result, taken = call(noisy)
            scores[name].append(psnr(clean, result))
            if len(clean) == 512:
                seconds[name].append(taken)

    points = {name: Point(median(seconds[name]), fmean(scores[name])) for name in calls}
    peer_points = [point for name, point in points.items() if "AVX2" in name]
    fastest = min(point.seconds for point in peer_points if round(point.psnr, 2) >= AVX2_PSNR)
    print_header("Set12, one core", "dB", "Seconds", f"× the peer at {AVX2_PSNR} dB")
    for name, point in points.items():
        print_row(name, point.psnr, f"{point.seconds:.3f}", fastest / point.seconds)
    if options.plot:
        plot_quality_against_time(points, pairs, options.plot)


def _patches(options: Namespace) -> np.ndarray:
    """(N, 64): all those of Boats, less their means, in random order."""
    patches = sliding_window_view(_boats(options) / 255, (8, 8)).reshape(-1, 64)
    return np.random.default_rng(0).permutation(patches - patches.mean(axis=1, keepdims=True))


def _rmse(signals: np.ndarray, codes: Any, atoms: np.ndarray) -> float:
    return float(np.sqrt(np.mean((signals - codes @ atoms) ** 2)))


def _spams_atoms(patches: np.ndarray) -> np.ndarray:
    """From SPAMS's online learner: 10 epochs at 5 atoms a patch."""
    import spams

    settings = {"K": 256, "mode": 3, "lambda1": 5, "batchsize": 512, "iter": 10 * len(patches) // 512}
    return spams.trainDL(patches.T, numThreads=available_cores(), verbose=False, **settings).T


def coding(options: Namespace) -> None:
    import spams

    patches = _patches(options)
    training = patches[:TRAINING_PATCHES]
    dictionaries = {
        "K-SVD's": learn_dictionary(training, method="ksvd", sparsity=5),
        "SPAMS's": Dictionary(_spams_atoms(training)),
    }
    # Left to its defaults for the other two limits, SPAMS sometimes stops at once.
    spams_omp = partial(spams.omp, patches.T, eps=1e-12, lambda1=1e-12, numThreads=available_cores())
    print_header("255,025 patches, 256 atoms", "Dictionary", "Seconds", "SPAMS", "×", "RMSE against SPAMS")
    for sparsity in (3, 10):
        for name, dictionary in dictionaries.items():
            calls = {
                "ours": partial(sparse_code, patches, dictionary, sparsity=sparsity),
                "spams": partial(spams_omp, np.asfortranarray(dictionary.atoms.T), L=sparsity),
            }
            seconds, codes = side_by_side(calls, 5)
            our_error = _rmse(patches, codes["ours"], dictionary.atoms)
            their_error = _rmse(patches, codes["spams"].T, dictionary.atoms)
            times = [f"{time:.3f}" for time in seconds.values()]
            ratio = seconds["spams"] / seconds["ours"]
            print_row(f"{sparsity} atoms each", name, *times, ratio, f"{our_error / their_error - 1:+.2%}")


def learning(options: Namespace) -> None:
    """The peers make 10 epochs at 5 atoms a patch, or stop earlier if they think that they have converged."""
    from sklearn.decomposition import MiniBatchDictionaryLearning

    training, test, _ = np.split(_patches(options), [TRAINING_PATCHES, 2 * TRAINING_PATCHES])
    published = partial(learn_dictionary, training, method="ksvd", sparsity=5, iterations=60, **AS_PUBLISHED)
    calls: dict[str, Callable[[], np.ndarray]] = {
        "`learn_dictionary`": lambda: learn_dictionary(training, sparsity=5).atoms,
        "K-SVD as published, 60 iterations": lambda: published().atoms,
        "SPAMS `trainDL`": lambda: _spams_atoms(training),
    }
    seconds, atoms = side_by_side(calls, 5)
    # It is too slow to repeat.
    online = MiniBatchDictionaryLearning(256, alpha=0.1, max_iter=10, batch_size=512, random_state=0)
    seconds["scikit-learn"] = median_seconds(lambda: online.fit(training), 1)
    atoms["scikit-learn"] = online.components_

    print_header("40,000 patches, 256 atoms", "Test RMSE", "Seconds", "÷ ours")
    for name, time in seconds.items():
        error = _rmse(test, sparse_code(test, atoms[name], sparsity=5), Dictionary(atoms[name]).atoms)
        print_row(name, f"{error:.5f}", time, time / seconds["`learn_dictionary`"])


def methods(options: Namespace) -> None:
    clean = np.tile(_boats(options), (2, 2))
    print_header("1 MP, seconds", *METHODS)
    for sigma in (2, 25):
        noisy = add_noise(clean, sigma)
        seconds, _ = side_by_side({method: partial(denoised, noisy, sigma, method=method) for method in METHODS}, 3)
        print_row(f"σ = {sigma}", *seconds.values())


def _compare_commands(name: str, ours: Command, peer_name: str, peer: Command, repeats: int) -> None:
    run_command(ours)
    seconds, _ = side_by_side({"ours": partial(run_command, ours), "peer": partial(run_command, peer)}, repeats)
    print_row(name, f"{seconds['ours']:.3f}", peer_name, f"{seconds['peer']:.3f}", seconds["peer"] / seconds["ours"])


def commands(options: Namespace) -> None:
    with TemporaryDirectory() as folder:
        noisy = f"{folder}/noisy.png"
        out = f"{folder}/out.png"
        iio.imwrite(noisy, add_noise(_boats(options).astype(np.uint8), SIGMA))
        denoise = [*PKSVD, "denoise", noisy, "-o", out, "--overwrite"]
        bm3d = [sys.executable, "-c", BM3D_SCRIPT, noisy, out]
        click = [sys.executable, "-c", "import click"]
        print_header("Command", "Seconds", "Peer", "Seconds", "Peer ÷ ours")
        _compare_commands("denoise, 512×512", [*denoise, "--sigma", "25"], "a bm3d script", bm3d, 3)
        _compare_commands("--help", [*PKSVD, "--help"], "import click", click, 21)
        _compare_commands("a usage error", [*PKSVD, "denoise", noisy, "--sigma", "-1"], "import click", click, 21)
        first_run = ["env", f"NUMBA_CACHE_DIR={folder}/cache", *denoise]
        print_row("first run, compiling", median_seconds(partial(run_command, first_run), 1), "", "", "")


def threads(options: Namespace) -> None:
    grey = _boats(options)
    cases = [("grey", grey, preset) for preset in PRESETS]
    cases.append(("colour", pictures.astronaut(), "balanced"))
    cases.append(("grey 2048×2048", np.tile(grey, (4, 4)), "balanced"))
    print_header("Two threads against one", "×")
    for name, clean, preset in cases:
        noisy = add_noise(clean.astype(np.float32), SIGMA)
        calls = {count: partial(denoised, noisy, SIGMA, preset=preset, threads=count) for count in (1, 2)}
        is_slow = preset == "best" or len(clean) > 512
        seconds, _ = side_by_side(calls, 3 if is_slow else 11)
        print_row(f"{preset}, {name}", seconds[1] / seconds[2])


def blind(options: Namespace) -> None:
    paths = "cc15/d800_iso3200_1_real.png", "microscopy/noisy/confocal_fish_3.png"
    images = {Path(path).stem: iio.imread(options.data / path) for path in paths}
    images["BSD68, white noise"] = add_noise(read_set(options.data / "bsd68")[0], 15)
    print_header("balanced", "Estimate ÷ blind run", "Blind ÷ with σ")
    for name, noisy in images.items():
        calls: dict[str, Callable[[], object]] = {
            "estimate": partial(estimate_noise, noisy, channel_axis=channel_axis_of(noisy)),
            "blind": partial(denoised, noisy),
            "σ": partial(denoised, noisy, 15),
        }
        seconds, _ = side_by_side(calls, 11)
        print_row(name, seconds["estimate"] / seconds["blind"], seconds["blind"] / seconds["σ"])


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--avx2-python", help="a Python that has vapoursynth-bm3dcpu; one_core needs it")
    parser.add_argument("--plot", type=Path, help="where one_core draws PSNR against time")
    options = parse_with_parts(parser, denoisers, one_core, coding, learning, methods, commands, threads, blind)
    if one_core in options.parts and not options.avx2_python:
        parser.error("one_core needs --avx2-python")
    for part in options.parts:
        part(options)
    libraries = {f"{pool['prefix']} {pool.get('architecture', '')}" for pool in threadpool_info()}
    print("\nBLAS:", *sorted(libraries), sep="\n- ")


if __name__ == "__main__":
    main()
