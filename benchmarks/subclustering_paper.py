"""The sub-clustering K-SVD paper's experiments, beside its figures and K-SVD at the same size."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import imageio.v3 as iio
import numpy as np
from common import (
    LENA,
    argument_parser,
    denoised,
    noisy_pairs,
    parse_with_parts,
    print_header,
    print_row,
    psnr,
    read_set,
    side_by_side,
)
from numpy.lib.stride_tricks import sliding_window_view
from synthetic import make_problem, noise_at, recovered_share

from pksvd_cli import Dictionary, learn_dictionary, sparse_code
from pksvd_cli.learning.settings import AS_PUBLISHED
from pksvd_cli.noise.synthetic import add_noise

SIDE = 8
TARGET_RMSE = 0.018
PATCHES = 10_000
TRUE_ATOMS = 50
# SNR in dB, and the points of recovery by which the paper leads K-SVD.
PAPER_LEADS = {None: 14, 30: 13, 20: 13, 10: 24}


class Trial(NamedTuple):
    """How many atoms sub-clustering ends with, and the percentage of the true ones that each method recovers."""

    size: int
    recovered: float
    recovered_by_ksvd: float


def run_trial(level: int, snr: float | None, seed: int, options: Namespace) -> Trial:
    atoms, signals, sigma = make_problem([level, seed], snr)
    learn = partial(learn_dictionary, signals, threads=options.threads, iterations=20, seed=seed, **AS_PUBLISHED)
    learned = learn(method="subksvd", target_rmse=sigma or noise_at(signals, options.clean_snr), sparsity=10)
    baseline = learn(method="ksvd", atoms=TRUE_ATOMS, sparsity=3)
    return Trial(
        learned.size, 100 * recovered_share(atoms, learned.atoms), 100 * recovered_share(atoms, baseline.atoms)
    )


def synthetic(options: Namespace) -> None:
    print_header("SNR", "recovered, %", "paper", "K-SVD, %", "lead", "paper's lead", "runs by size", "exactly 50, %")
    exact = []
    for level, (snr, paper_lead) in enumerate(PAPER_LEADS.items()):
        trials = [run_trial(level, snr, seed, options) for seed in range(options.trials)]
        ours = fmean(trial.recovered for trial in trials)
        theirs = fmean(trial.recovered_by_ksvd for trial in trials)
        sizes = Counter(trial.size for trial in trials)
        exact.append(100 * sizes[TRUE_ATOMS] / len(trials))
        spread = ", ".join(f"{size}: {runs}" for size, runs in sorted(sizes.items()))
        name = f"{snr} dB" if snr else "no noise"
        print_row(name, ours, "> 95", theirs, ours - theirs, paper_lead, spread, exact[-1])
    print(f"\nExactly 50 atoms in {fmean(exact):.1f} % of runs. The paper has 92.5 %.")


def random_patches(images: list[np.ndarray], count: int) -> np.ndarray:
    """Distinct patches of images of one shape, on the scale 0–1."""
    windows = sliding_window_view(np.asarray(images) / np.float32(255), (1, SIDE, SIDE))
    chosen = np.random.default_rng(0).choice(int(np.prod(windows.shape[:3])), count, replace=False)
    return windows[np.unravel_index(chosen, windows.shape[:3])].reshape(count, -1)


def blocks(image: np.ndarray) -> np.ndarray:
    """The patches that tile an image, on the scale 0–1."""
    return sliding_window_view(image / 255, (SIDE, SIDE))[::SIDE, ::SIDE].reshape(-1, SIDE * SIDE)


@dataclass(frozen=True)
class Experiment:
    """Training and test patches, and the settings that both methods share."""

    name: str
    training: np.ndarray
    test: np.ndarray
    threads: int | None
    sparsity: int = 10
    ksvd_iterations: int = 15

    @property
    def _learn(self) -> Callable[..., Dictionary]:
        return partial(learn_dictionary, self.training, fixed_dc=True, sparsity=self.sparsity, threads=self.threads)

    def subksvd(self, target_rmse: float = TARGET_RMSE) -> Dictionary:
        return self._learn(method="subksvd", target_rmse=target_rmse)

    def ksvd(self, size: int) -> Dictionary:
        return self._learn(method="ksvd", atoms=size, iterations=self.ksvd_iterations, **AS_PUBLISHED)

    def of_size(self, size: int) -> Dictionary:
        """The dictionary nearest to `size` atoms, in a bisection of the target that sees only sizes."""
        low = TARGET_RMSE / 2
        high = TARGET_RMSE * 1.5
        tried = []
        for _ in range(7):
            middle = (low + high) / 2
            tried.append(self.subksvd(middle))
            if tried[-1].size > size:
                low = middle
            else:
                high = middle
        return min(tried, key=lambda dictionary: abs(dictionary.size - size))

    def test_rmse(self, dictionary: Dictionary) -> str:
        codes = sparse_code(self.test, dictionary, sparsity=self.sparsity, threads=self.threads)
        return f"{np.sqrt(np.mean((codes @ dictionary.atoms - self.test) ** 2)):.5f}"

    def compare(self, dictionary: Dictionary, paper: str) -> None:
        ours = self.test_rmse(dictionary)
        theirs = self.test_rmse(self.ksvd(dictionary.size))
        target = f"{dictionary.target_rmse:.4f}"
        print_row(self.name, target, dictionary.size, f"{dictionary.rmse:.5f}", ours, theirs, paper)

    def baseline(self, size: int, paper: float) -> None:
        print_row(self.name, "", size, "", "", self.test_rmse(self.ksvd(size)), f"K-SVD: {paper}")


def on_image(name: str, image: np.ndarray, threads: int | None, patches: int = PATCHES) -> Experiment:
    return Experiment(name, random_patches([image], patches), blocks(image), threads)


def read_faces(data: Path, subjects: Iterable[int]) -> list[np.ndarray]:
    paths = [path for subject in subjects for path in sorted(data.glob(f"yale/subject{subject:02}*"))]
    return [iio.imread(path, plugin="pillow", index=0, mode="L") for path in paths]


def images(options: Namespace) -> None:
    print_header("image", "target", "atoms", "training RMSE", "test RMSE", "K-SVD, same size", "paper")
    lena = on_image("Lena", read_set(options.data / "set12")[LENA], options.threads)
    lena.compare(lena.subksvd(), "193 atoms, 0.0124")
    lena.compare(lena.of_size(193), "193 atoms, 0.0124")
    lena.baseline(441, 0.0114)

    baboon = on_image("Baboon", read_set(options.data / "classic")[0], options.threads)
    baboon.compare(baboon.subksvd(), "2,779 atoms, 0.0178")
    baboon.baseline(441, 0.0368)

    training = random_patches(read_faces(options.data, range(1, 6)), PATCHES)
    test = random_patches(read_faces(options.data, range(6, 16)), 2 * PATCHES)
    faces = Experiment("Yale", training, test, options.threads, sparsity=6, ksvd_iterations=20)
    faces.compare(faces.subksvd(), "182 atoms, 0.0115")
    faces.compare(faces.of_size(182), "182 atoms, 0.0115")
    faces.baseline(179, 0.0131)
    faces.baseline(441, 0.0115)
    # What no dictionary of this size that has not seen the test faces can be expected to beat.
    seen = Experiment("Yale, trained on the test patches", test, test, options.threads, sparsity=6, ksvd_iterations=20)
    seen.compare(seen.of_size(182), "")


def denoising(options: Namespace) -> None:
    pictures = read_set(options.data / "set12")

    def mean_psnr(sigma: float, method: str) -> float:
        denoise = partial(denoised, sigma=sigma, method=method, preset="paper", threads=options.threads)
        return fmean(psnr(clean, denoise(noisy)) for clean, noisy in noisy_pairs(pictures, sigma))

    print_header("Set12, σ", "sub-clustering, dB", "K-SVD, dB", "lead")
    for sigma in (15, 25, 50):
        ours = mean_psnr(sigma, "subksvd")
        theirs = mean_psnr(sigma, "ksvd")
        print_row(sigma, ours, theirs, ours - theirs)


def timing(options: Namespace) -> None:
    import bm3d

    lena = read_set(options.data / "set12")[LENA]
    few = f"{PATCHES:,} patches"
    many = f"{10 * PATCHES:,} patches"
    calls: dict[str, Callable[[], object]] = {
        "bm3d.bm3d": partial(bm3d.bm3d, add_noise(lena, 25), 25),
        few: on_image("Lena", lena, options.threads).subksvd,
        many: on_image("Lena", lena, options.threads, 10 * PATCHES).subksvd,
    }
    seconds, results = side_by_side(calls, 5)
    print_header("Lena", "atoms", "seconds", "ratio", "to")
    print_row("bm3d.bm3d", "", seconds["bm3d.bm3d"], "", "")
    for name, base in ((few, "bm3d.bm3d"), (many, few)):
        print_row(name, results[name].size, seconds[name], seconds[name] / seconds[base], base)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--timing", action="store_true", help="also time the learner against bm3d")
    parser.add_argument("--trials", type=int, default=50, help="synthetic problems for each noise level")
    parser.add_argument(
        "--clean-snr", type=float, default=30, help="the target for signals without noise, in dB below them"
    )
    parser.add_argument("--threads", type=int)
    options = parse_with_parts(parser, synthetic, images, denoising)
    for part in options.parts:
        part(options)
    if options.timing:
        timing(options)


if __name__ == "__main__":
    main()
