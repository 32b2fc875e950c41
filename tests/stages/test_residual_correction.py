import numpy as np
from pictures import with_noise

from pksvd_cli.stages.residual_correction import only_noise, restore_sources

NOISE = with_noise(np.zeros((200, 200)), 1).astype(np.float32)


def test_pure_noise_is_let_through():
    assert np.std(only_noise(NOISE) - NOISE) < 0.01


def test_a_smudge_and_a_texture_are_put_back():
    harm = np.zeros_like(NOISE)
    harm[30:60, 30:60] = 1.5
    harm[120:160, 120:160] = 4 * (-1) ** np.indices((40, 40)).sum(axis=0)
    left = only_noise(NOISE + harm)
    assert abs(left[35:55, 35:55].mean()) < 0.15
    assert left[125:155, 125:155].std() < 1


def test_a_shrunken_star_comes_nearer_to_its_flux_in_the_data():
    rows, columns = np.indices(NOISE.shape)
    distances = np.hypot(rows - 100, columns - 80)
    star = (12 * np.exp(-((distances / 1.3) ** 2) / 2)).astype(np.float32)
    noisy = NOISE + star
    residual = noisy - star / 2
    before = residual.copy()
    restore_sources(noisy, residual, np.float32(1))
    aperture = distances < 2.5 * 1.3
    assert abs(residual[aperture].sum()) < before[aperture].sum() / 3
    assert np.array_equal(residual[distances > 12], before[distances > 12])
