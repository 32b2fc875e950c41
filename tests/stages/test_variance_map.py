from dataclasses import replace

import numpy as np
from pictures import sample, with_noise

from pksvd_cli.denoising.denoiser import Denoiser
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.presets import PRESETS
from pksvd_cli.noise.given import known_noise
from pksvd_cli.stages.stage import Tile
from pksvd_cli.threads import Workers
from pksvd_cli.volume.volume import Volume


def test_each_stage_follows_the_variance_map():
    clean, here = sample("camera_clean")[:128].astype(float), Workers(1)
    deviation = np.where(np.indices(clean.shape)[1] < 128, 1, 3).astype(np.float32)
    noisy = Volume.from_array(with_noise(clean, 10 * deviation))
    denoiser = Denoiser.fit(noisy, known_noise(noisy, 10), PRESETS["fast"], DenoiseOptions(10), here)
    plane, truth = (denoiser.enter(each, (), each.whole, here).plane for each in (noisy, Volume.from_array(clean)))
    blind, told = Tile((plane,)), Tile((replace(plane, variance=deviation[None] ** 2),))
    for step in denoiser.steps:
        blind, told = step.apply(blind, here), step.apply(told, here)
        errors = [(each.planes[0].estimate.pixels - truth.noisy.pixels)[0] ** 2 for each in (blind, told)]
        assert errors[1][:, 140:].mean() < errors[0][:, 140:].mean() / 4
        assert errors[1][:, :100].mean() < errors[0][:, :100].mean() * 1.01
