"""Cameras and microscopes in simulation: noisy and clean pairs to fit the noise constants on."""

import io

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

# Linear demosaicing of Malvar, He and Cutler (2004), in eighths.
_GREEN = np.array([[0, 0, -1, 0, 0], [0, 0, 2, 0, 0], [-1, 2, 4, 2, -1], [0, 0, 2, 0, 0], [0, 0, -1, 0, 0]])
_BESIDE = (
    np.array([[0, 0, 1, 0, 0], [0, -2, 0, -2, 0], [-2, 8, 10, 8, -2], [0, -2, 0, -2, 0], [0, 0, 1, 0, 0]]) / 2
)
_ACROSS = (
    np.array([[0, 0, -3, 0, 0], [0, 4, 0, 4, 0], [-3, 0, 12, 0, -3], [0, 4, 0, 4, 0], [0, 0, -3, 0, 0]]) / 2
)
_LUMA = np.array([0.299, 0.587, 0.114])


def _demosaic(raw, sites):
    green, beside, above, across = (
        ndimage.convolve(raw, weights / 8, mode="mirror") for weights in (_GREEN, _BESIDE, _BESIDE.T, _ACROSS)
    )
    planes = [raw, beside, above, across], [green, raw, raw, green], [across, above, beside, raw]
    return np.stack([np.choose(sites, plane) for plane in planes], axis=-1)


def _enlarged(image, zoom, size, rng):
    """A crop at the softness of a modern sensor, where a pixel holds less detail than in a web picture."""
    span = int(size / zoom)
    top, left = (rng.integers(0, extent - span + 1) for extent in image.shape[:2])
    crop = Image.fromarray(image[top : top + span, left : left + span].astype(np.uint8))
    return np.asarray(crop.resize((size, size), Image.Resampling.LANCZOS), float)


def camera_pair(image, seed, size=384):
    """Shot and read noise on a Bayer sensor, then demosaicing, colour, gamma, smoothing and JPEG."""
    rng = np.random.default_rng(seed)
    scene = (_enlarged(image, rng.uniform(max(1, size / min(image.shape[:2])), 2.5), size, rng) / 255) ** 2.2
    saturation, balance = rng.uniform(1.2, 1.8), np.array([rng.uniform(1.5, 2.3), 1, rng.uniform(1.4, 2.2)])
    colour = (saturation * np.eye(3) + (1 - saturation) * np.array([0.25, 0.55, 0.2])).T
    photons, read_noise = np.exp(rng.uniform(np.log(120), np.log(1500))), rng.uniform(0.5, 2.5)
    luma_blur, chroma_blur, sharpening = rng.uniform(0.2, 0.9), rng.uniform(0.3, 3), rng.uniform(0, 0.8)
    sites = np.add.outer(np.arange(size) % 2 * 2, np.arange(size) % 2)
    channel = np.array([0, 1, 1, 2])[sites]
    sensor = (scene @ np.linalg.inv(colour)).clip(0) / balance
    counts = np.take_along_axis(sensor, channel[..., None], axis=-1)[..., 0] * photons

    def develop(raw):
        linear = (_demosaic(raw / photons * balance[channel], sites) @ colour).clip(0, 1)
        rgb = 255 * np.where(linear < 0.0031, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
        luma = (rgb @ _LUMA)[..., None]
        chroma = ndimage.gaussian_filter(rgb - luma, (chroma_blur, chroma_blur, 0))
        luma = ndimage.gaussian_filter(luma, (luma_blur, luma_blur, 0))
        return (luma + sharpening * (luma - ndimage.gaussian_filter(luma, (1.5, 1.5, 0))) + chroma).clip(
            0, 255
        )

    def shot():
        return develop(rng.poisson(counts) + read_noise * rng.standard_normal(counts.shape))

    saved = io.BytesIO()
    quality, subsampling = int(rng.integers(88, 100)), int(rng.integers(0, 3))
    Image.fromarray(shot().round().astype(np.uint8)).save(
        saved, "JPEG", quality=quality, subsampling=subsampling
    )
    # As in real sets, the reference is the mean of many shots. Their noise is then smoothed out of the bias.
    clean = develop(counts)
    bias = ndimage.gaussian_filter(np.mean([shot() for _ in range(6)], axis=0) - clean, (6, 6, 0))
    return np.asarray(Image.open(saved)), clean + bias


def microscope_pair(image, seed, size=384):
    """A soft specimen on a dark ground, counted by a detector with an offset. Some scanners smear along rows."""
    rng = np.random.default_rng(seed)
    scene = _enlarged(image, rng.uniform(max(1, size / min(image.shape[:2])), 3.5), size, rng)
    scene = ndimage.gaussian_filter((scene - np.quantile(scene, rng.uniform(0, 0.7))).clip(0), 1.0)
    scene = (scene / scene.max()) ** rng.uniform(1, 2) + rng.uniform(0, 0.02)
    photons = np.exp(rng.uniform(np.log(10), np.log(300)))
    gain, offset, read_noise = rng.uniform(100, 200) / photons, rng.uniform(3, 12), rng.uniform(0.3, 2)
    counts = rng.poisson(scene * photons)
    # A photomultiplier's pulses vary in height.
    signal = counts + rng.choice([0, 0.5]) * np.sqrt(counts) * rng.standard_normal(counts.shape)
    smear = rng.choice([0, 0, 0.1, 0.2])
    noisy, clean = (
        offset + gain * ndimage.convolve1d(values, [smear, 1 - smear, 0])
        for values in (signal, scene * photons)
    )
    noisy += read_noise * rng.standard_normal(counts.shape)
    return noisy.round().clip(0, 255).astype(np.uint8), clean


def page(seed, size=256):
    """A noiseless page of text and rules, sometimes saved as JPEG."""
    rng = np.random.default_rng(seed)
    height, (ink, paper) = (
        int(rng.integers(8, 22)),
        rng.permutation([rng.integers(60), rng.integers(200, 256)]),
    )
    picture = Image.new("L", (size, size), int(paper))
    draw = ImageDraw.Draw(picture)
    draw.fontmode = "1" if seed % 4 == 3 else "L"
    for top in range(0, int(size * rng.uniform(0.6, 1.5)), int(height * 1.15)):
        letters = rng.choice(list("etaoinshrdlucmfwypvbgk      ETA019.,"), 90)
        draw.text((1, top), "".join(letters), fill=int(ink), font_size=height)
    for _ in range(rng.integers(6)):
        draw.line(rng.integers(size, size=4).tolist(), fill=int(rng.integers(256)))
    saved = io.BytesIO()
    picture.save(saved, "JPEG" if seed % 2 == 0 else "PNG", quality=int(rng.integers(75, 96)))
    return np.asarray(Image.open(saved))
