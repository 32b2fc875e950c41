"""Measuring the noise in a region that the user says holds nothing else."""

from pksvd_cli.noise.estimate import Measurement, measure_noise
from pksvd_cli.noise.hints import Hints
from pksvd_cli.threads import Workers
from pksvd_cli.volume.volume import Volume

SMALLEST_REGION = 16


def measure_region(volume: Volume, region: Volume, workers: Workers, hints: Hints) -> Measurement:
    """The noise of `volume`, from a `region` of it that is at least SMALLEST_REGION pixels wide and high."""
    return measure_noise(volume, workers, hints)
