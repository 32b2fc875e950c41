"""The stage that restores local means. Clipping and photon counting skew noise, and a denoiser leans to its mode."""

from dataclasses import dataclass
from itertools import product

from pksvd_cli.stages.stage import Halo, Plane, Sample, Tile
from pksvd_cli.threads import Workers
from pksvd_cli.volume.smoothing import local_means

# Mean brightness is kept over regions about twice this wide.
_REGION = 16


@dataclass(frozen=True)
class Means:
    needed: bool = True
    name = "refining"
    halo = Halo(28)

    def fit(self, sample: Sample, workers: Workers) -> "Means":
        return Means(not sample.space.stabilising.is_linear)

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        def restore(job: tuple[Plane, int]) -> None:
            noisy, estimate = job[0].noisy.pixels[job[1]], job[0].estimate.pixels[job[1]]
            estimate += local_means(noisy - estimate, _REGION, tile.origin)

        if self.needed:
            workers.run(restore, product(tile.planes, range(len(tile.planes[0].noisy.pixels))))
        return tile
