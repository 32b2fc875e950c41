"""Benchmark records arranged as in Table 2 of the PK-SVD paper: by σ, image and method."""

from collections import defaultdict
from itertools import product

from pksvd_cli.reports.records import Record, Status, mean


class BenchTable:
    def __init__(self, records: list[Record]) -> None:
        done = [record for record in records if record.status is Status.DONE]
        self.sigmas = list(dict.fromkeys(str(record.treatment.sigma_setting) for record in done))
        self.images = list(dict.fromkeys(record.input for record in done))
        self.variants = list(dict.fromkeys(_variant(record) for record in done))
        self._groups: dict[tuple[str | None, ...], list[Record]] = defaultdict(list)
        for record in done:
            for key in product((record.treatment.sigma_setting, None), (record.input, None), (_variant(record), None)):
                self._groups[key].append(record)

    def mean(self, score: str, sigma: str | None, image: str | None, variant: str | None) -> float | None:
        """The mean of one field of the records. None stands for every σ, image or variant."""
        return mean(record.as_dict()[score] for record in self._groups[sigma, image, variant])

    def ranked(self) -> list[tuple[str, float]]:
        """Each variant with its mean PSNR over everything, the best first."""
        means = ((variant, self.mean("psnr_after", None, None, variant)) for variant in self.variants)
        return sorted(((variant, psnr) for variant, psnr in means if psnr is not None), key=lambda pair: -pair[1])

    def psnrs(self, sigma: str | None, image: str | None) -> list[float | None]:
        return [self.mean("psnr_after", sigma, image, variant) for variant in self.variants]


def _variant(record: Record) -> str:
    return f"{record.treatment.method} {record.treatment.preset}"
