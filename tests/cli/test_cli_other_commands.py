"""`learn`, `inspect`, `estimate`, `add-noise`, `compare` and `bench`."""

from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile

import pksvd_cli
from pksvd_cli.metrics import psnr


def test_learn_passes_over_a_bad_file_and_honours_its_options(pksvd, image):
    image("in/a.png")
    image("in/b.png", shape=(40, 40, 3))
    Path("in/c.png").write_text("broken")
    ran = pksvd("learn in -o d.npz --atoms 12 --patch-size 6 --iterations 3 --method ksvd --json", code=1)
    assert len(ran.errors) == 1
    assert "in/c.png" in ran.errors[0]
    assert ran.records[0]["images"] == 2
    dictionary = pksvd_cli.load_dictionary("d.npz")
    assert (dictionary.atoms.shape, dictionary.method) == ((12, 36), "ksvd")
    assert pksvd("learn in/a.png -o e.npz --init d.npz --atoms 15 --json").records[0]["atom_length"] == 36


def test_learn_says_whether_the_target_was_reached(pksvd, image):
    image("a.png")
    assert "misses the target" in pksvd("learn a.png -o d.npz --method subksvd --target-rmse 1 --atoms 12").out
    assert "meets the target" in pksvd("learn a.png -o e.npz --method subksvd --target-rmse 20%").out


def test_inspect_describes_and_draws(pksvd, image):
    image("a.png")
    pksvd("learn a.png -o d.npz --method subksvd --target-rmse 17")
    dictionary = pksvd_cli.load_dictionary("d.npz")
    (facts,) = pksvd("inspect d.npz --json --plot atoms.png").records
    gram = np.abs(dictionary.atoms @ dictionary.atoms.T) - np.eye(dictionary.size)
    assert facts["coherence"] == pytest.approx(gram.max(), abs=1e-5)
    assert sum(facts["group_sizes"]) == facts["atoms"] == dictionary.size
    assert len(facts["history"]) == len(dictionary.history)
    assert iio.imread("atoms.png").std() > 20
    text = pksvd("inspect d.npz").out
    assert all(word in text for word in ("subksvd", "groups", "coherence", "use of atoms", "iteration"))


def test_inspect_takes_a_bare_dictionary_of_other_signals(pksvd, refused):
    pksvd_cli.save_dictionary(pksvd_cli.Dictionary(np.random.default_rng(0).normal(size=(50, 20))), "d.npz")
    assert "50 of length 20" in pksvd("inspect d.npz --plot atoms.svg").out
    assert b"<svg" in Path("atoms.svg").read_bytes()
    assert "no groups" in refused("inspect d.npz --plot groups.png --sort group", code=1)


def test_estimate(pksvd, image, files):
    image("in/a.png", sigma=5, shape=(96, 96))
    image("in/b.png", sigma=15, shape=(96, 96))
    before = files()
    records = pksvd("estimate in --json").records
    assert [record["sigma"] for record in records] == pytest.approx([5, 15], rel=0.15)
    assert "of the full range of 255" in pksvd("estimate in/a.png").out
    assert files() == before


def test_a_given_detector_sets_the_noise(pksvd):
    np.save("flat.npy", np.full((32, 32), 300.0))
    for command in ("estimate", "denoise"):
        (record,) = pksvd(f"{command} flat.npy --gain 2 --read-noise 3 --offset 100 --json").records
        assert record["sigma"] == pytest.approx((2 * 200 + 9) ** 0.5, rel=0.02)


def test_add_noise(pksvd, image, files):
    clean = image("a.png", sigma=0)
    for name, seed in {"b": 1, "c": 1, "d": 2}.items():
        pksvd(f"add-noise a.png -o {name}.png --sigma 4% --seed {seed}")
    assert files()["b.png"] == files()["c.png"] != files()["d.png"]
    assert (iio.imread("b.png") - clean.astype(float)).std() == pytest.approx(10.2, rel=0.05)
    pksvd("add-noise a.png -o e.tif --sigma 40% --float")
    expected = clean + 102 * np.random.default_rng(0).standard_normal(clean.shape)
    np.testing.assert_allclose(tifffile.imread("e.tif"), expected, atol=1e-3)


def test_compare_identical_images(pksvd, image):
    image("a.png")
    assert "PSNR inf dB (peak 255), SSIM 1.0000" in pksvd("compare a.png a.png").out
    (record,) = pksvd("compare a.png a.png --json").records
    assert (record["psnr"], record["mse"]) == (None, 0)


@pytest.mark.parametrize(("dtype", "scale"), [("u1", 1), ("u2", 257), ("u2", 1), ("f4", 1), ("f4", 1 / 255)])
def test_compare_across_depths(pksvd, image, dtype, scale):
    clean = image("clean.png", sigma=0)
    noisy = image("noisy.png")
    np.save("noisy.npy", noisy.astype(dtype) * scale)
    assert pksvd("compare clean.png noisy.npy --json").records[0]["psnr"] == pytest.approx(psnr(clean, noisy))


def test_bench_follows_the_protocol_of_the_literature(pksvd, image):
    image("set/a.png", sigma=0)
    clean = image("set/b.png", sigma=3)
    line = "bench set --sigma 15,50 --preset paper --method ksvd,pksvd"
    records = pksvd(line, "--json").records
    assert len(records) == 8
    noisy = (clean + 50 * np.random.default_rng(1).standard_normal(clean.shape)).astype(np.float32)
    result = pksvd_cli.denoise(noisy, 50, preset="paper").clip(0, 255)
    assert records[-1]["psnr_before"] == pytest.approx(psnr(clean, noisy), abs=1e-3)
    assert records[-1]["psnr_after"] == pytest.approx(psnr(clean, result), abs=0.05)
    ksvd, popular = records[-2:]
    row = ["50", "set/b.png", f"{psnr(clean, noisy):.2f}", f"{ksvd['psnr_after']:.2f}", f"{popular['psnr_after']:.2f}"]
    assert row in [line.split() for line in pksvd(line).out.splitlines()]


def test_atoms_that_span_planes_are_learned_inspected_and_used(pksvd, image):
    clean = image("clean.png", sigma=0, shape=(64, 64))
    np.save("a.npy", np.random.default_rng(0).normal(clean, 20, (8, 64, 64)))
    pksvd("learn a.npy -o a.npz --patch-depth 3 --patch-size 4 --atoms 32")
    (facts,) = pksvd("inspect a.npz --plot a.png --json").records
    assert (facts["patch_depth"], facts["patch_size"]) == (3, 4)
    pksvd("denoise a.npy --dictionary a.npz --preset fast")
    assert np.std(np.load("a_denoised.npy") - clean) < 3


def test_a_reference_on_another_scale_is_matched_on_request(pksvd, image):
    image("noisy.png", sigma=10)
    np.save("bright.npy", 300 + 7.0 * image("clean.png", sigma=0))
    (plain,) = pksvd("compare clean.png noisy.png --json").records
    (matched,) = pksvd("compare bright.npy noisy.png --match-intensity --json").records
    assert matched["psnr"] == pytest.approx(plain["psnr"], abs=0.02)
    (record,) = pksvd("denoise noisy.png --reference bright.npy --match-intensity --preset fast --json").records
    assert record["psnr_after"] > record["psnr_before"] + 8
    assert record["psnr_before"] == matched["psnr"]
