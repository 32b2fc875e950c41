"""What a caller can say about the noise: its kind, a region, stripes, a CFA pattern, or a model from other data."""

import numpy as np
import pytest
from pictures import beads, gain_in_db, with_noise
from sensor_frames import rms

from pksvd_cli import Denoiser, Detector, PksvdError, denoise, estimate_noise, inpaint
from pksvd_cli.denoising import noise_source
from pksvd_cli.noise.hints import Hints
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.volume import blocks

CLEAN = 60 + 120 * beads(96)
NOISY = with_noise(CLEAN, 8)
BAYER_COLOURS = np.tile([[1.6, 1.0], [1.0, 0.5]], (48, 48))


def spy_on(monkeypatch, name):
    """The positional arguments of each call that `noise_source` makes to a function."""
    calls = []
    function = getattr(noise_source, name)

    def recording(*arguments, **keywords):
        calls.append(arguments)
        return function(*arguments, **keywords)

    monkeypatch.setattr(noise_source, name, recording)
    return calls


@pytest.mark.parametrize("call", [denoise, inpaint, estimate_noise], ids=lambda call: call.__name__)
def test_hints_reach_the_measurement(monkeypatch, call):
    calls = spy_on(monkeypatch, "measure_noise")
    call(NOISY[:48, :48], noise="white", remove_stripes=True)
    assert calls[0][2] == Hints("white", remove_stripes=True)


def test_the_default_kind_changes_nothing():
    assert np.array_equal(denoise(NOISY, noise="auto", preset="fast"), denoise(NOISY, preset="fast"))


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("region", [(11, 30, 40, 20), np.s_[..., 30:50, 11:51]], ids=["box", "slices"])
def test_a_region_is_taken_from_every_plane(monkeypatch, region, is_large):
    calls = spy_on(monkeypatch, "measure_region")
    if is_large:
        monkeypatch.setattr(blocks, "MAX_WHOLE_VALUES", 10_000)
    stack = with_noise(np.stack([CLEAN] * 3), 8)
    estimate_noise(stack, region=region)
    ((_, measured, *_),) = calls
    assert np.array_equal(measured.values[..., 0], stack[:, 30:50, 11:51])
    assert measured.corner == (30, 11)


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ((80, 0, 32, 32), "does not lie inside the 96×96 image"),
        ((-1, 0, 32, 32), "does not lie inside"),
        ((0, 0, 15, 32), "15×32 pixels is too small"),
        (np.s_[90:, :], "96×6 pixels is too small"),
        ("sky", "a region must be"),
    ],
)
def test_a_bad_region_is_refused(region, message):
    with pytest.raises(PksvdError, match=message):
        estimate_noise(NOISY, region=region)


@pytest.mark.parametrize(
    "level",
    [{"sigma": 8}, {"detector": Detector(0, 8)}, {"noise": np.full(CLEAN.shape, 8)}],
    ids=["sigma", "detector", "map"],
)
def test_stripes_go_when_the_level_is_given(level):
    striped = NOISY + np.random.default_rng(1).normal(0, 12, (96, 1))
    kept = denoise(striped, preset="fast", **level)
    removed = denoise(striped, preset="fast", remove_stripes=True, **level)
    assert rms(removed - CLEAN) < 0.7 * rms(kept - CLEAN)


def test_removing_stripes_keeps_the_colours_of_a_mosaic():
    clean = CLEAN * BAYER_COLOURS
    striped = with_noise(clean, 8) + np.random.default_rng(1).normal(0, 12, (96, 1))
    kept = denoise(striped, 8, preset="fast", cfa="RGGB")
    removed = denoise(striped, 8, preset="fast", cfa="RGGB", remove_stripes=True)
    assert rms(removed - clean) < 0.8 * rms(kept - clean)


def test_a_given_cfa_overrules_detection():
    mosaic = with_noise(CLEAN * BAYER_COLOURS, 8)
    assert estimate_noise(mosaic).mosaic is not None
    assert estimate_noise(mosaic, cfa="none").mosaic is None
    assert estimate_noise(NOISY, cfa="grbg").mosaic.pattern.tolist() == [[1, 0], [2, 1]]


def test_a_given_cfa_holds_for_other_images():
    mosaic = with_noise(CLEAN * BAYER_COLOURS, 8)
    denoiser = Denoiser(8, preset="fast", cfa="none").fit(NOISY)
    assert gain_in_db(CLEAN * BAYER_COLOURS, mosaic, denoiser.apply(mosaic)) > 1


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("BGGR", "Bayer"),
        ("quad-GRBG", "quad Bayer"),
        ("RGGRGBBGGBBGRGGR", "quad Bayer"),
        ("X-Trans", "X-Trans"),
        ("GBGGRGRGRBGBGBGGRGGRGGBGBGBRGRGRGGBG", "X-Trans"),
    ],
)
def test_the_names_of_patterns(name, known):
    assert Denoiser(8, cfa=name, strength=0).fit(NOISY).noise.mosaic.name == known


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"noise": "pink"}, "noise must be one of auto, white"),
        ({"noise": "white", "sigma": 5}, "only one of"),
        ({"noise": "photon", "detector": Detector(2)}, "only one of"),
        ({"sigma": 0, "remove_stripes": True}, "none to remove"),
        ({"noise": "photo", "cfa": "RGGB"}, "developed photo has no CFA"),
        ({"preset": "paper", "noise": "correlated"}, "only white noise"),
        ({"preset": "paper", "remove_stripes": True}, "does not remove stripes"),
        ({"preset": "paper", "cfa": "RGGB"}, "does not use a CFA"),
        *[({"cfa": name}, "is not a CFA pattern") for name in ("RGBG", "RGB", "RGGBR", "", "quad-", 7)],
    ],
)
def test_contradictions_are_refused(arguments, message):
    with pytest.raises(PksvdError, match=message):
        Denoiser(**arguments)


def test_a_colour_image_has_no_cfa():
    with pytest.raises(PksvdError, match="this image has 3"):
        denoise(with_noise(np.zeros((32, 32, 3)), 5), channel_axis=-1, cfa="RGGB")


def test_a_model_is_carried_on_to_brighter_images():
    dim = NoiseModel((ChannelNoise(7, brightness=(1, 100), variance=(1, 100), gain=1),))
    clean = 30 * CLEAN
    noisy = np.random.default_rng(0).poisson(clean).astype(float)
    assert gain_in_db(clean, noisy, denoise(noisy, noise=dim, preset="fast")) > 5


def test_a_model_is_in_the_values_of_its_image_however_large():
    counts = np.random.default_rng(0).poisson(5 + 3000 * beads(128))
    base = 2**44
    (plain,) = estimate_noise(counts).channels
    model = estimate_noise(counts + base)
    assert model.channels[0].variance_at(base + 1500) == pytest.approx(plain.variance_at(1500), rel=0.05)
    result = denoise(counts + base, noise=model, preset="fast") - base
    assert rms(result - denoise(counts, preset="fast")) < 1


def test_a_model_on_another_scale_is_refused():
    with pytest.raises(PksvdError, match="another scale"):
        denoise(NOISY / 255, noise=estimate_noise(NOISY))
