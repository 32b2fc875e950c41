import numpy as np
from pictures import with_noise

from pksvd_cli.stages.residual_correction import only_noise

NOISE = with_noise(np.zeros((200, 200)), 1).astype(np.float32)


def test_pure_noise_is_let_through():
    assert np.std(only_noise(NOISE) - NOISE) < 0.01


def test_a_smudge_and_a_texture_are_put_back():
    harm = np.zeros_like(NOISE)
    harm[30:60, 30:60], harm[120:160, 120:160] = 1.5, 4 * (-1) ** np.indices((40, 40)).sum(axis=0)
    left = only_noise(NOISE + harm)
    assert abs(left[35:55, 35:55].mean()) < 0.15
    assert left[125:155, 125:155].std() < 1
