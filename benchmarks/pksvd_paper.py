"""Tables 1 and 2 of the PK-SVD paper, beside the printed figures."""

import numpy as np
from common import noisy_set, parser, print_header, print_row, psnr, read_set, run
from synthetic import make_problem, recovered_share

from pksvd_cli import learn_dictionary
from pksvd_cli.learning.settings import AS_PUBLISHED

SNRS = (10, 20, 30, None)
TABLE_1 = {"ksvd": (50.8, 77.6, 78.4, 76.4), "pksvd": (89.2, 89.2, 89.2, 95.2)}
IMAGES = {"Lena": 7, "Barbara": 8, "Boats": 9, "House": 1}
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


def recovery(method, snr, seed, **settings):
    """The paper's hidden popularity: the first atom is one of 10, the second and third each one of 20 others."""
    popularity = np.repeat(np.eye(3), (10, 20, 20), axis=1)
    problem = make_problem(seed, snr, count=4000, popularity=popularity)
    # K-SVD takes exactly three atoms, as in its authors' test. PK-SVD is also told the noise.
    sigma = problem.sigma if method == "pksvd" else 0
    learned = learn_dictionary(
        problem.signals,
        method=method,
        atoms=50,
        sparsity=3,
        iterations=80,
        sigma=sigma,
        seed=seed,
        **AS_PUBLISHED | settings,
    )
    return 100 * recovered_share(problem.atoms, learned.atoms)


def table_1(trials):
    print_header("Atoms recovered, % (paper)", "10 dB", "20 dB", "30 dB", "No noise")
    for method, printed in TABLE_1.items():
        means = [np.mean([recovery(method, snr, seed) for seed in range(trials)]) for snr in SNRS]
        print_row(method, *(f"{ours:.1f} ({theirs})" for ours, theirs in zip(means, printed, strict=True)))
    means = [np.mean([recovery("ksvd", snr, seed, duplicate_cosine=0.85) for seed in range(trials)]) for snr in SNRS]
    print_row("ksvd, with pksvd's limit on duplicates", *(f"{ours:.1f}" for ours in means))


def table_2(data):
    clean = read_set(data / "set12")
    for method, table in TABLE_2.items():
        print_header(f"{method}, dB (paper)", *IMAGES, "Mean against the paper")
        gaps = []
        for sigma, printed in table.items():
            noisy = noisy_set(clean, sigma)
            ours = [psnr(clean[i], run(noisy[i], sigma, preset="paper", method=method)) for i in IMAGES.values()]
            gaps.append(np.mean(ours) - np.mean(printed))
            cells = (f"{value:.2f} ({theirs:.2f})" for value, theirs in zip(ours, printed, strict=True))
            print_row(f"σ = {sigma}", *cells, f"{gaps[-1]:+.2f}")
        print_row("all", *[""] * len(IMAGES), f"{np.mean(gaps):+.2f}")


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--trials", type=int, default=20)
    options = arguments.parse_args()
    table_1(options.trials)
    table_2(options.data)
