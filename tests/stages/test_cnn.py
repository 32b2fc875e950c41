"""CNN refinement."""

import numpy as np
import pytest
from pictures import line_art, sample, with_noise

from pksvd_cli import denoise
from pksvd_cli.denoising.presets import build_preset
from pksvd_cli.metrics import psnr
from pksvd_cli.networks import inference
from pksvd_cli.networks.network import Network, shipped_network

CLEAN = sample("camera_clean").astype(float)


@pytest.mark.parametrize("preset", ["fast", "balanced"])
@pytest.mark.parametrize(("sigma", "least"), [(1, -0.05), (5, 0), (25, 0.15), (100, 0.1)])
def test_it_adds_to_the_untrained_result(sigma, least, preset):
    noisy = with_noise(CLEAN, sigma)
    trained = psnr(CLEAN, denoise(noisy, sigma, preset=preset))
    untrained = psnr(CLEAN, denoise(noisy, sigma, preset=preset, trained=False))
    assert trained > untrained + least


@pytest.mark.parametrize("sigma", [1, 20])
def test_it_does_no_harm_to_text(sigma):
    clean = line_art().astype(float)
    noisy = with_noise(clean, sigma)
    trained = psnr(clean, denoise(noisy, sigma))
    untrained = psnr(clean, denoise(noisy, sigma, trained=False))
    assert trained > untrained - 0.05


@pytest.mark.parametrize("shape", [(256, 256), (256, 256, 3)])
def test_pure_noise_comes_back_flat(shape):
    result = denoise(with_noise(np.zeros(shape), 1), 1, channel_axis=-1 if len(shape) == 3 else None)
    assert result.std() < 0.045
    assert np.abs(result[8:-8, 8:-8]).max() < 0.25


def test_an_untrained_run_with_a_sigma_loads_no_network(monkeypatch):
    shipped_network.cache_clear()
    build_preset.cache_clear()
    monkeypatch.setattr(Network, "__init__", None)
    assert psnr(CLEAN, denoise(with_noise(CLEAN, 25), 25, trained=False)) > 30


def test_blocks_leave_no_seam(monkeypatch):
    noisy = with_noise(CLEAN, 25)
    whole = denoise(noisy, 25)
    monkeypatch.setattr(inference, "_BLOCK", 128)
    difference = denoise(noisy, 25) - whole
    assert 0 < max(np.std(difference[126:130]), np.std(difference[:, 126:130])) < 0.5
