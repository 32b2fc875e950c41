"""Tables 1 and 2 of the PK-SVD paper, beside the printed figures."""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from common import (
    BARBARA,
    BOATS,
    HOUSE,
    LENA,
    argument_parser,
    denoised,
    noisy_pairs,
    print_header,
    print_row,
    psnr,
    read_set,
)
from synthetic import make_problem, recovered_share

from pksvd_cli import learn_dictionary
from pksvd_cli.learning.settings import AS_PUBLISHED

SNRS = (10, 20, 30, None)
TABLE_1 = {"ksvd": (50.8, 77.6, 78.4, 76.4), "pksvd": (89.2, 89.2, 89.2, 95.2)}
IMAGES = {"Lena": LENA, "Barbara": BARBARA, "Boats": BOATS, "House": HOUSE}
TABLE_2 = {
    "ksvd": {
        5: (38.61, 38.08, 37.24, 39.39),
        10: (35.50, 34.41, 33.64, 35.91),
        15: (33.70, 32.40, 31.70, 34.29),
        25: (31.37, 29.60, 29.30, 32.09),
        50: (27.80, 25.55, 26.00, 28.01),
    },
    "pksvd": {
        5: (38.48, 37.98, 36.88, 39.48),
        10: (35.49, 34.50, 33.67, 36.18),
        15: (33.84, 32.52, 31.89, 34.42),
        25: (31.58, 29.88, 29.64, 32.10),
        50: (27.94, 26.07, 26.38, 27.97),
    },
}


def recovery(method: str, snr: float | None, seed: int, **settings: Any) -> float:
    """The percentage of the atoms that are recovered.

    With the paper's hidden popularity: the first atom is one of 10, the second and third each one of 20 others.
    """
    popularity = np.repeat(np.eye(3), (10, 20, 20), axis=1)
    problem = make_problem(seed, snr, count=4000, popularity=popularity)
    # K-SVD takes exactly three atoms, as in its authors' test. PK-SVD is also told the noise.
    sigma = problem.sigma if method == "pksvd" else 0
    settings = AS_PUBLISHED | settings
    learned = learn_dictionary(
        problem.signals, method=method, atoms=50, sparsity=3, iterations=80, sigma=sigma, seed=seed, **settings
    )
    return 100 * recovered_share(problem.atoms, learned.atoms)


def table_1(trials: int) -> None:
    def mean_recovery(method: str, snr: float | None, **settings: Any) -> float:
        return fmean(recovery(method, snr, seed, **settings) for seed in range(trials))

    print_header("Atoms recovered, % (paper)", "10 dB", "20 dB", "30 dB", "No noise")
    for method, printed in TABLE_1.items():
        cells = [f"{mean_recovery(method, snr):.1f} ({theirs})" for snr, theirs in zip(SNRS, printed, strict=True)]
        print_row(method, *cells)
    cells = [f"{mean_recovery('ksvd', snr, duplicate_cosine=0.85):.1f}" for snr in SNRS]
    print_row("ksvd, with pksvd's limit on duplicates", *cells)


def table_2(data: Path) -> None:
    images = read_set(data / "set12")
    for method, table in TABLE_2.items():
        print_header(f"{method}, dB (paper)", *IMAGES, "Mean against the paper")
        gaps = []
        for sigma, printed in table.items():
            pairs = noisy_pairs(images, sigma)
            chosen = [pairs[index] for index in IMAGES.values()]
            ours = [psnr(clean, denoised(noisy, sigma, preset="paper", method=method)) for clean, noisy in chosen]
            gaps.append(fmean(ours) - fmean(printed))
            cells = [f"{value:.2f} ({theirs:.2f})" for value, theirs in zip(ours, printed, strict=True)]
            print_row(f"σ = {sigma}", *cells, f"{gaps[-1]:+.2f}")
        print_row("all", *[""] * len(IMAGES), f"{fmean(gaps):+.2f}")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    table_1(options.trials)
    table_2(options.data)


if __name__ == "__main__":
    main()
