"""The noise file keeps a whole model, opens in every later release, and is not trusted."""

import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pytest
from pictures import beads, grain

from pksvd_cli import PksvdError, denoise, estimate_noise, load_noise
from pksvd_cli.noise import model_file
from pksvd_cli.noise.bands import Bands
from pksvd_cli.noise.fixed_pattern import FixedPattern
from pksvd_cli.noise.maps import VarianceMap
from pksvd_cli.noise.model import ChannelNoise, Doubt, Evidence, NoiseModel
from pksvd_cli.volume.cfa import CFAPattern

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "noise_v1.npz"


def ramp(*shape):
    return np.arange(1, np.prod(shape) + 1).reshape(shape) / 64


def whole_model():
    """No field has its default. The file of format 1 was saved from this."""
    line = ChannelNoise(3, (10, 90), (4, 164), 2, 9, 1.5, clipped_below=0, clipped_above=255, gain_error=0.125)
    return NoiseModel(
        (line, ChannelNoise(2), ChannelNoise(5, (0, 50, 70), (9, 30, 25))),
        spectra=ramp(3, 8, 8),
        correlated_channels=True,
        dark_outliers=True,
        mosaic=CFAPattern.named("GRBG"),
        full_spectra=ramp(3, 4, 6),
        fixed_pattern=FixedPattern(ramp(4, 5, 3), ramp(3), ramp(4, 5, 3) / 32, frames=12),
        evidence=Evidence.PLANES,
        places=VarianceMap(ramp(3, 2, 2), cell=4),
        bands=Bands(ramp(3, 4), ramp(3, 5)),
        graphics_share=0.25,
        doubts=(Doubt.STRIPES, Doubt.GRAIN),
    )


def plain(value):
    """Nested lists and dictionaries, which can be compared."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, tuple):
        return [plain(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def rewritten(path, **changes):
    with np.load(FORMAT_1) as saved:
        entries = {name: value for name, value in (dict(saved) | changes).items() if value is not None}
    np.savez(path, **entries)
    return path


def test_every_field_is_saved(tmp_path):
    model = whole_model()
    bare = plain(NoiseModel((ChannelNoise(1),)))
    assert not [name for name, value in plain(model).items() if value == bare[name]]
    model.save(tmp_path / "noise.npz")
    assert plain(load_noise(tmp_path / "noise.npz")) == plain(model)


def test_a_file_of_format_1_opens_whole():
    assert plain(load_noise(FORMAT_1)) == plain(whole_model())


def test_numpy_opens_it_and_the_bytes_repeat(tmp_path):
    for name in ("a.npz", "b.npz"):
        whole_model().save(tmp_path / name)
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    with np.load(tmp_path / "a.npz", allow_pickle=False) as saved:
        assert dict(saved)["format_version"] == 1


@pytest.mark.parametrize("sigma", [0, 9])
def test_a_loaded_model_denoises_as_the_measured_one(tmp_path, sigma):
    image = 100 * beads(96) + grain((96, 96), sigma, 0.8) if sigma else np.zeros((32, 32))
    model = estimate_noise(image)
    model.save(tmp_path / "noise.npz")
    loaded = load_noise(tmp_path / "noise.npz")
    assert loaded.describe() == model.describe()
    assert np.array_equal(denoise(image, noise=loaded, preset="fast"), denoise(image, noise=model, preset="fast"))


def test_one_of_several_models_must_be_named(tmp_path):
    path = tmp_path / "noise.npz"
    model_file.save_noise([NoiseModel((ChannelNoise(sigma),)) for sigma in (1, 2)], path, overwrite=False)
    assert load_noise(path, 1).sigma == 2
    for index in (None, 2):
        with pytest.raises(PksvdError, match="pass an index from 0 to 1"):
            load_noise(path, index)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "upgrade pksvd"),
        ({"format_version": None}, "not a pksvd noise model"),
        ({"models": 2}, "model1_sigma is missing"),
        ({"models": 10**9}, "holds no noise model"),
        ({"model0_sigma": [3, np.nan, 5]}, "must be finite"),
        ({"model0_sigma": np.array([{}], object)}, "pickled"),
        ({"model0_knots": [2, 1, 4]}, "brightness cannot be"),
        ({"model0_brightness": [90, 10, 0, 0, 50, 70]}, "must rise"),
        ({"model0_variance": [-4, 164, 4, 9, 30, 25]}, "must be positive"),
        ({"model0_spectra": np.zeros((3, 8, 8))}, "must be positive"),
        ({"model0_spectra": np.ones((1, 8, 8))}, "cannot be"),
        ({"model0_cfa": [[0, 1], [1, 7]]}, "square of the colours"),
        ({"model0_pattern_gains": np.ones((4, 4, 3))}, "cannot be"),
        ({"model0_evidence": "hearsay"}, "damaged"),
    ],
)
def test_a_wrong_entry_is_refused(tmp_path, changes, message):
    with pytest.raises(PksvdError, match=f"bad.npz: .*{message}"):
        load_noise(rewritten(tmp_path / "bad.npz", **changes))


def test_foreign_and_cut_files_are_refused(tmp_path):
    with pytest.raises(PksvdError, match="holds no noise model"):
        load_noise(FORMAT_1.with_name("dictionary_v1.npz"))
    (tmp_path / "cut.npz").write_bytes(FORMAT_1.read_bytes()[:-200])
    with pytest.raises(PksvdError, match="cut short"):
        load_noise(tmp_path / "cut.npz")
    with pytest.raises(PksvdError, match="cannot be read"):
        load_noise(tmp_path / "absent.npz")


def test_huge_files_are_refused_before_they_are_read(tmp_path, monkeypatch):
    path = rewritten(tmp_path / "huge.npz", model0_pattern_offsets=None)
    with zipfile.ZipFile(path, "a") as archive, archive.open("model0_pattern_offsets.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (2**20,) * 3})
    with pytest.raises(PksvdError, match="more than the file can hold"):
        load_noise(path)
    monkeypatch.setattr(model_file, "_MOST_BYTES", 1000)
    with pytest.raises(PksvdError, match="too much for a noise model"):
        load_noise(FORMAT_1)
