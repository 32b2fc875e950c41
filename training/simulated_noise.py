"""Cameras and microscopes in simulation: noisy and clean pairs to fit the noise constants on."""

import io

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

# Linear demosaicing of Malvar, He and Cutler (2004), in eighths.
_GREEN = np.array([[0, 0, -1, 0, 0], [0, 0, 2, 0, 0], [-1, 2, 4, 2, -1], [0, 0, 2, 0, 0], [0, 0, -1, 0, 0]])
_BESIDE = np.array([[0, 0, 1, 0, 0], [0, -2, 0, -2, 0], [-2, 8, 10, 8, -2], [0, -2, 0, -2, 0], [0, 0, 1, 0, 0]]) / 2
_ACROSS = np.array([[0, 0, -3, 0, 0], [0, 4, 0, 4, 0], [-3, 0, 12, 0, -3], [0, 4, 0, 4, 0], [0, 0, -3, 0, 0]]) / 2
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
    """Shot and read noise on a Bayer sensor, then demosaicing, colour, tone, noise reduction and JPEG."""
    rng = np.random.default_rng(seed)
    scene = (_enlarged(image, rng.uniform(1, 3), size, rng) / 255) ** 2.2 * rng.uniform(0.4, 1)
    scene = ndimage.gaussian_filter(scene, (*[rng.uniform(0.3, 1.2)] * 2, 0))
    saturation, balance = rng.uniform(1.2, 1.8), np.array([rng.uniform(1.5, 2.3), 1, rng.uniform(1.4, 2.2)])
    colour = (saturation * np.eye(3) + (1 - saturation) * np.array([0.25, 0.55, 0.2])).T
    photons, read_noise = np.exp(rng.uniform(np.log(250), np.log(2000))), rng.uniform(0.5, 2.5)
    luma_blur, chroma_blur, sharpening = rng.uniform(0.3, 0.95), rng.uniform(0.5, 2), rng.uniform(0, 1)
    toe, flat_share = rng.uniform(0, 0.5), min(1, rng.uniform(0.25, 1.15))
    sites = np.add.outer(np.arange(size) % 2 * 2, np.arange(size) % 2)
    channel = np.array([0, 1, 1, 2])[sites]
    sensor = (scene @ np.linalg.inv(colour)).clip(0) / balance
    counts = np.take_along_axis(sensor, channel[..., None], axis=-1)[..., 0] * photons

    def blur(planes, width):
        return ndimage.gaussian_filter(planes, (width, width, 0))

    def develop(raw):
        linear = (_demosaic(raw / photons * balance[channel], sites) @ colour).clip(0, 1)
        tone = np.where(linear < 0.0031, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
        rgb = 255 * (tone + toe * (tone**2 * (3 - 2 * tone) - tone))
        luma = (rgb @ _LUMA)[..., None]
        chroma, luma = blur(rgb - luma, chroma_blur), blur(luma, luma_blur)
        return luma + sharpening * (luma - blur(luma, 1.5)) + chroma

    def shot():
        return develop(rng.poisson(counts) + read_noise * rng.standard_normal(counts.shape))

    # Cameras smooth flat areas and spare detail, which leaves the noise uneven.
    clean, noisy = develop(counts), shot()
    detail = blur(np.square(blur(noisy, 1) - blur(noisy, 3)).mean(axis=2, keepdims=True), 1.5)
    noise = np.var(blur(noisy - clean, 1) - blur(noisy - clean, 3))
    spared = flat_share + (1 - flat_share) * detail**2 / (detail**2 + (rng.uniform(1.5, 4) * noise) ** 2)

    colour_spared = spared ** rng.uniform(1, 2)

    def reduced(picture):
        luma = (picture @ _LUMA)[..., None]
        parts = (luma, spared, 2.5), (picture - luma, colour_spared, 4)
        return sum(kept * part + (1 - kept) * blur(part, width) for part, kept, width in parts).clip(0, 255)

    saved, settings = (
        io.BytesIO(),
        {"quality": int(rng.integers(88, 100)), "subsampling": int(rng.integers(3))},
    )
    Image.fromarray(reduced(noisy).round().astype(np.uint8)).save(saved, "JPEG", **settings)
    # As in real sets, the reference is the mean of many shots: it shares the bias that clipping and tone leave.
    bias = blur(np.mean([shot() for _ in range(4)], axis=0) - clean, 10)
    return np.asarray(Image.open(saved)), reduced(clean + bias)


def microscope_pair(image, seed, size=384):
    """A soft specimen on a dark ground, counted by a detector with an offset. Some scanners smear along rows."""
    rng = np.random.default_rng(seed)
    scene = _enlarged(image, rng.uniform(max(1, size / min(image.shape[:2])), 3.5), size, rng)
    scene = ndimage.gaussian_filter((scene - np.quantile(scene, rng.uniform(0, 0.7))).clip(0), 1.0)
    scene = (scene / scene.max()) ** rng.uniform(1, 2.5) + rng.choice([0, 0.02]) * rng.random()
    photons = np.exp(rng.uniform(np.log(10), np.log(300)))
    gain, offset, read_noise = rng.uniform(100, 200) / photons, rng.uniform(3, 12), rng.uniform(0.3, 2)
    counts = rng.poisson(scene * photons)
    # A photomultiplier's pulses vary in height.
    signal = counts + rng.choice([0, 0.5]) * np.sqrt(counts) * rng.standard_normal(counts.shape)
    smear = rng.choice([0, 0.08, 0.15, 0.25])
    noisy, clean = (
        offset + gain * ndimage.convolve1d(values, [smear, 1 - smear, 0]) for values in (signal, scene * photons)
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


def scan_pair(image, seed):
    """Grain that is blurred by the optics, sometimes along the rows only, over a little white noise."""
    rng = np.random.default_rng(seed)
    clean = ndimage.gaussian_filter(image, rng.uniform(0, 1))
    blur = rng.uniform(0.45, 1) * np.array([rng.choice([0, 1, 1]), 1])
    grain = ndimage.gaussian_filter(rng.standard_normal(image.shape), blur)
    noise = grain / grain.std() + rng.uniform(0, 0.4) * rng.standard_normal(image.shape)
    return (clean + rng.uniform(5, 18) * noise).round().clip(0, 255).astype(np.uint8), clean


def web_picture(image, seed, size=160):
    """A clean crop of a photo that was scaled down, which packs it with texture, and perhaps saved as JPEG."""
    rng = np.random.default_rng(seed)
    picture = Image.fromarray(_enlarged(image, rng.uniform(0.55, 1.1), size, rng).astype(np.uint8))
    saved = io.BytesIO()
    picture.save(saved, "JPEG" if seed % 3 else "PNG", quality=int(rng.integers(75, 98)))
    return np.asarray(Image.open(saved))
