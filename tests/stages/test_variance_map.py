from dataclasses import replace

import numpy as np
from pictures import sample, with_noise

from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.pipeline import Pipeline
from pksvd_cli.denoising.presets import build_preset
from pksvd_cli.noise.estimate import Measurement
from pksvd_cli.noise.given import known_noise
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.stages.stage import Tile
from pksvd_cli.threads import Workers
from pksvd_cli.volume.volume import Volume


def test_each_stage_follows_the_variance_map():
    clean = sample("camera_clean")[:128].astype(float)
    deviation = np.where(np.indices(clean.shape)[1] < 128, 1, 3).astype(np.float32)
    noisy = Volume.from_array(with_noise(clean, 10 * deviation))
    serial = Workers(1)
    noise = Measurement(known_noise(noisy, 10), ImageMaps())
    pipeline = Pipeline.fit(noisy, noise, build_preset("fast"), DenoiseOptions(10), serial)

    def preprocessed(volume):
        return pipeline.preprocessing.apply(volume, noise.maps, (), volume.whole, serial).plane

    truth = preprocessed(Volume.from_array(clean)).noisy.pixels

    def mean_error(tile, columns):
        return np.square(tile.planes[0].estimate.pixels - truth)[..., columns].mean()

    plane = preprocessed(noisy)
    without_map = Tile((plane,))
    with_map = Tile((replace(plane, variance=deviation[None] ** 2),))
    quiet = slice(0, 100)
    loud = slice(140, None)
    for step in pipeline.steps:
        without_map = step.apply(without_map, serial)
        with_map = step.apply(with_map, serial)
        assert mean_error(with_map, loud) < mean_error(without_map, loud) / 4
        assert mean_error(with_map, quiet) < mean_error(without_map, quiet) * 1.01
