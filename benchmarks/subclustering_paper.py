"""The sub-clustering K-SVD paper's experiments, beside its figures and K-SVD at the same size."""

from collections import Counter

import imageio.v3 as iio
import numpy as np
from common import noisy_set, parser, print_header, print_row, psnr, read_set, run, side_by_side
from numpy.lib.stride_tricks import sliding_window_view
from synthetic import make_problem, noise_at, recovered_share

from pksvd_cli import learn_dictionary, sparse_code
from pksvd_cli.learning.settings import AS_PUBLISHED

SIDE, TARGET, PATCHES = 8, 0.018, 10_000
# SNR in dB, and the points of recovery by which the paper leads K-SVD.
PAPER_LEADS = {None: 14, 30: 13, 20: 13, 10: 24}


def synthetic(arguments):
    print_header("SNR", "recovered, %", "paper", "K-SVD, %", "lead", "paper's lead", "runs by size", "exactly 50, %")
    exact = []
    for level, (snr, paper_lead) in enumerate(PAPER_LEADS.items()):
        sizes, ours, theirs = Counter(), [], []
        for trial in range(arguments.trials):
            atoms, signals, sigma = make_problem([level, trial], snr)
            common = {"threads": arguments.threads, "iterations": 20, "seed": trial, **AS_PUBLISHED}
            target = sigma or noise_at(signals, arguments.clean_snr)
            learned = learn_dictionary(signals, method="subksvd", target_rmse=target, sparsity=10, **common)
            baseline = learn_dictionary(signals, method="ksvd", atoms=50, sparsity=3, **common)
            sizes[learned.size] += 1
            ours.append(100 * recovered_share(atoms, learned.atoms))
            theirs.append(100 * recovered_share(atoms, baseline.atoms))
        exact.append(100 * sizes[50] / arguments.trials)
        spread = ", ".join(f"{size}: {runs}" for size, runs in sorted(sizes.items()))
        lead = np.mean(ours) - np.mean(theirs)
        name = f"{snr} dB" if snr else "no noise"
        print_row(name, np.mean(ours), "> 95", np.mean(theirs), lead, paper_lead, spread, exact[-1])
    print(f"\nExactly 50 atoms in {np.mean(exact):.1f} % of runs. The paper has 92.5 %.")


def random_patches(images, count):
    """Distinct patches of images of one shape, on the scale 0–1."""
    windows = sliding_window_view(np.asarray(images) / np.float32(255), (SIDE, SIDE), axis=(1, 2))
    chosen = np.random.default_rng(0).choice(np.prod(windows.shape[:3]), count, replace=False)
    return windows[np.unravel_index(chosen, windows.shape[:3])].reshape(count, -1)


def blocks(image):
    return sliding_window_view(image / 255, (SIDE, SIDE))[::SIDE, ::SIDE].reshape(-1, SIDE * SIDE)


class Experiment:
    """Training and test patches, and the settings that both methods share."""

    def __init__(self, name, training, test, sparsity, ksvd_iterations, threads):
        self.name, self.training, self.test = name, training, test
        self.ksvd_iterations = ksvd_iterations
        self.coding = {"sparsity": sparsity, "threads": threads}

    def subksvd(self, target):
        return learn_dictionary(self.training, method="subksvd", target_rmse=target, fixed_dc=True, **self.coding)

    def ksvd(self, size):
        return learn_dictionary(
            self.training,
            method="ksvd",
            atoms=size,
            iterations=self.ksvd_iterations,
            **AS_PUBLISHED,
            fixed_dc=True,
            **self.coding,
        )

    def of_size(self, size):
        """The dictionary nearest to `size` atoms, in a bisection of the target that sees only sizes."""
        low, high, tried = TARGET / 2, TARGET * 1.5, []
        for _ in range(7):
            middle = (low + high) / 2
            tried.append(self.subksvd(middle))
            low, high = (middle, high) if tried[-1].size > size else (low, middle)
        return min(tried, key=lambda dictionary: abs(dictionary.size - size))

    def test_rmse(self, dictionary):
        rebuilt = sparse_code(self.test, dictionary, **self.coding) @ dictionary.atoms
        return f"{np.sqrt(np.mean((rebuilt - self.test) ** 2)):.5f}"

    def compare(self, dictionary, paper):
        errors = (
            f"{dictionary.rmse:.5f}",
            self.test_rmse(dictionary),
            self.test_rmse(self.ksvd(dictionary.size)),
        )
        print_row(self.name, f"{dictionary.target_rmse:.4f}", dictionary.size, *errors, paper)

    def baseline(self, size, paper):
        print_row(self.name, "", size, "", "", self.test_rmse(self.ksvd(size)), f"K-SVD: {paper}")


def images(arguments):
    def of_image(name, image):
        return Experiment(name, random_patches([image], PATCHES), blocks(image), 10, 15, arguments.threads)

    print_header("image", "target", "atoms", "training RMSE", "test RMSE", "K-SVD, same size", "paper")
    lena = of_image("Lena", read_lena(arguments.data))
    lena.compare(lena.subksvd(TARGET), "193 atoms, 0.0124")
    lena.compare(lena.of_size(193), "193 atoms, 0.0124")
    lena.baseline(441, 0.0114)

    baboon = of_image("Baboon", read_set(arguments.data / "classic")[0])
    baboon.compare(baboon.subksvd(TARGET), "2,779 atoms, 0.0178")
    baboon.baseline(441, 0.0368)

    first, rest = read_faces(arguments.data, range(1, 6)), read_faces(arguments.data, range(6, 16))
    faces = Experiment(
        "Yale", random_patches(first, PATCHES), random_patches(rest, 2 * PATCHES), 6, 20, arguments.threads
    )
    faces.compare(faces.subksvd(TARGET), "182 atoms, 0.0115")
    faces.compare(faces.of_size(182), "182 atoms, 0.0115")
    faces.baseline(179, 0.0131)
    faces.baseline(441, 0.0115)
    # What no dictionary of this size that has not seen the test faces can be expected to beat.
    seen = Experiment("Yale, trained on the test patches", faces.test, faces.test, 6, 20, arguments.threads)
    seen.compare(seen.of_size(182), "")


def read_lena(data):
    return read_set(data / "set12")[7]


def read_faces(data, subjects):
    paths = [path for subject in subjects for path in sorted(data.glob(f"yale/subject{subject:02}*"))]
    return [iio.imread(path, plugin="pillow", index=0, mode="L") for path in paths]


def denoising(arguments):
    print_header("Set12, σ", "sub-clustering, dB", "K-SVD, dB", "lead")
    clean = read_set(arguments.data / "set12")
    for sigma in (15, 25, 50):
        pairs = list(zip(clean, noisy_set(clean, sigma), strict=True))
        common = {"preset": "paper", "threads": arguments.threads}
        ours, theirs = (
            np.mean([psnr(image, run(noisy, sigma, method=method, **common)) for image, noisy in pairs])
            for method in ("subksvd", "ksvd")
        )
        print_row(sigma, ours, theirs, ours - theirs)


def timing(arguments):
    import bm3d

    lena = read_lena(arguments.data)
    noisy = noisy_set([lena], 25)[0]

    def learning(count):
        experiment = Experiment("Lena", random_patches([lena], count), None, 10, None, arguments.threads)
        return lambda: experiment.subksvd(TARGET)

    few, many = f"{PATCHES:,} patches", f"{10 * PATCHES:,} patches"
    calls = {"bm3d.bm3d": lambda: bm3d.bm3d(noisy, 25), few: learning(PATCHES), many: learning(10 * PATCHES)}
    seconds, results = side_by_side(calls, 5)
    print_header("Lena", "atoms", "seconds", "ratio", "to")
    print_row("bm3d.bm3d", "", seconds["bm3d.bm3d"], "", "")
    for name, base in ((few, "bm3d.bm3d"), (many, few)):
        print_row(name, results[name].size, seconds[name], seconds[name] / seconds[base], base)


def main():
    parts = {part.__name__: part for part in (synthetic, images, denoising)}
    options = parser(__doc__)
    options.add_argument("--only", nargs="*", choices=parts, default=list(parts), help="the parts to run")
    options.add_argument("--timing", action="store_true", help="also time the learner against bm3d")
    options.add_argument("--trials", type=int, default=50, help="synthetic problems for each noise level")
    options.add_argument(
        "--clean-snr", type=float, default=30, help="the target for signals without noise, in dB below them"
    )
    options.add_argument("--threads", type=int)
    arguments = options.parse_args()
    for name in arguments.only:
        parts[name](arguments)
    if arguments.timing:
        timing(arguments)


if __name__ == "__main__":
    main()
