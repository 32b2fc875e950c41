"""Benchmark records arranged as in Table 2 of the PK-SVD paper: by σ, image and method."""

from collections import defaultdict
from itertools import product

from pksvd_cli.reports.records import Record, Status, mean


class BenchTable:
    """The runs that succeeded.

    Attributes
    ----------
    sigmas, images, variants : list of str
        The table's headings, in the order of the runs. A variant is a method with a preset.
    """

    def __init__(self, records: list[Record]) -> None:
        done = [record for record in records if record.status is Status.DONE]
        self.sigmas = list(dict.fromkeys(str(record.treatment.sigma_setting) for record in done))
        self.images = list(dict.fromkeys(record.input for record in done))
        self.variants = list(dict.fromkeys(_variant(record) for record in done))
        # The key is (σ, image, variant). Each record is also in the marginal cells, whose keys have None for "any".
        self._cells: dict[tuple[str | None, ...], list[Record]] = defaultdict(list)
        for record in done:
            sigma = record.treatment.sigma_setting
            for key in product((sigma, None), (record.input, None), (_variant(record), None)):
                self._cells[key].append(record)

    def mean(self, score: str, sigma: str | None, image: str | None, variant: str | None) -> float | None:
        """The mean of one field of the records. None stands for every σ, image or variant."""
        return mean(record.as_dict()[score] for record in self._cells[sigma, image, variant])

    def ranked(self) -> list[tuple[str, float]]:
        """Each variant with its mean PSNR over everything, the best first."""
        psnrs = {}
        for variant in self.variants:
            psnr = self.mean("psnr_after", None, None, variant)
            if psnr is not None:
                psnrs[variant] = psnr
        best_first = sorted(psnrs, key=lambda variant: psnrs[variant], reverse=True)
        return [(variant, psnrs[variant]) for variant in best_first]

    def psnrs(self, sigma: str | None, image: str | None) -> list[float | None]:
        """The mean PSNR of each variant, in dB. None stands for every σ or image."""
        return [self.mean("psnr_after", sigma, image, variant) for variant in self.variants]


def _variant(record: Record) -> str:
    return f"{record.treatment.method} {record.treatment.preset}"
