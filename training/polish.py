"""Train the last stage of a preset, and write `fitted/polish_PRESET.npz`. `best` uses that of `balanced`."""

from dataclasses import replace

import drawings
import numpy as np
import scenes
import torch
from learner import argument_parser, load_shipped, new_layers, origin_of, save, train
from scenes import log_uniform, one_of
from scipy import ndimage, stats

from pksvd_cli.denoising.denoiser import Denoiser
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.presets import PRESETS
from pksvd_cli.networks.shape import Shape
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.stages.network import FEATURES, features
from pksvd_cli.stages.stage import Tile
from pksvd_cli.threads import Workers
from pksvd_cli.volume.volume import Volume

SHAPES = {
    "fast": Shape((32, 64, 64), (0, 1, 1), (1, 1, 0), 16),
    "balanced": Shape((48, 96, 128), (1, 1, 2), (1, 2, 0), 16),
}
SIDE, CROP, BATCH = 360, 96, 10
# Every fourth batch is in colour.
COLOUR_EVERY = 4
# Batches draw on the latest examples. A new one comes in after so many batches of its kind.
POOL, BATCHES_PER_EXAMPLE = {False: 240, True: 60}, {False: 6, True: 9}
# Mosaics and halftones join in the last third of a run, from this example on.
SCREENS_FROM = {"fast": 1340, "balanced": 1860}


def photo_with_noise(rng, clean):
    """White noise, mostly of the usual strengths. A whitening filter sharpens a picture, so some are sharpened."""
    if rng.random() < 0.06:
        clean = clean + rng.uniform(0, 3) * (clean - ndimage.gaussian_filter(clean, rng.uniform(0.5, 2), axes=(0, 1)))
    clean = clean * 255 / (log_uniform(rng, 11, 58) if rng.random() < 0.82 else log_uniform(rng, 1, 110))
    return clean + rng.standard_normal(clean.shape, np.float32), clean


def counted(rng, photons):
    """Photon counts after Anscombe's transform, and what that gives on average."""
    rates = np.r_[0, np.geomspace(1e-3, 50, 200)]
    counts = np.arange(150)
    bias = stats.poisson.pmf(counts, rates[:, None]) @ (2 * np.sqrt(counts + 3 / 8)) - 2 * np.sqrt(rates + 3 / 8)
    return 2 * np.sqrt(rng.poisson(photons) + 3 / 8), 2 * np.sqrt(photons + 3 / 8) + np.interp(photons, rates, bias)


def soft_with_noise(rng, clean):
    """Down to very low signal, and with noise that is only roughly white and Gaussian, as measured noise is."""
    if rng.random() < 0.35:
        return counted(rng, log_uniform(rng, 0.5, 200) * (clean.clip(0) + log_uniform(rng, 0.003, 0.3)))
    clean, noise = clean * log_uniform(rng, 0.7, 60), rng.standard_normal(clean.shape, np.float32)
    if rng.random() < 0.12:
        noise = np.log(rng.gamma(log_uniform(rng, 1, 6), size=clean.shape))
    if rng.random() < 0.3:
        noise = noise + rng.uniform(0, 0.6) * ndimage.gaussian_filter(noise, rng.uniform(0, 2, 2), axes=(0, 1))
    return clean + (noise - noise.mean()) / noise.std() * rng.lognormal(0, 0.05), clean


def noisy_pair(rng, photos, colour, screens):
    """A noisy scene and the clean one, in units of the noise's σ."""
    if colour:
        if rng.random() < 0.08:
            return soft_with_noise(rng, scenes.stained(rng, SIDE))
        return photo_with_noise(rng, photos.colour(rng, SIDE))
    if screens and rng.random() < 0.08:
        clean = one_of(rng, {drawings.mosaic: 2, drawings.halftone: 1})(rng, photos, SIDE)
        if rng.random() < 0.5:
            return counted(rng, log_uniform(rng, 20, 10_000) * clean)
        return photo_with_noise(rng, clean * log_uniform(rng, 1, 8))
    kinds = {photos.dense: 48, photos.grey: 34, scenes.page: 2, scenes.pattern: 1, scenes.specimen: 10}
    kind = one_of(rng, kinds | {scenes.stars: 3, "soft photo": 2})
    if kind == "soft photo":
        return soft_with_noise(rng, photos.grey(rng, SIDE, rng.uniform(1, 3)))
    if kind is scenes.stars:
        clean = kind(rng, SIDE) * log_uniform(rng, 50, 500)
        return clean + rng.standard_normal(clean.shape), clean
    return (soft_with_noise if kind is scenes.specimen else photo_with_noise)(rng, kind(rng, SIDE))


def staged(noisy, clean, preset):
    """The plane in the working space after the stages that come before the network, and the clean one there."""
    noisy, clean, here = *(Volume(np.atleast_3d(each).astype(np.float32)) for each in (noisy, clean)), Workers(1)
    noise, earlier = NoiseModel((ChannelNoise(1.0),) * noisy.channels), PRESETS[preset].stages[:2]
    denoiser = Denoiser.fit(
        noisy, noise, replace(PRESETS[preset], stages=earlier, published_only=True), DenoiseOptions(), here
    )
    plane, truth = (denoiser.enter(each, (), each.whole, here).plane for each in (noisy, clean))
    tile = Tile((plane,))
    for step in denoiser.steps:
        tile = step.apply(tile, here)
    return tile.planes[0], truth.noisy.pixels


def example(noisy, clean, preset):
    """(H, W, C, 5): the network's four inputs and what it should add. Also the weight of its squared errors."""
    plane, truth = staged(noisy, clean, preset)
    wanted = truth - plane.estimate.pixels
    values = np.concatenate([features(plane, slice(None)), wanted[:, None]], axis=1)
    # With this weight the loss follows the mean of the images' PSNRs.
    return np.ascontiguousarray(values.transpose(2, 3, 0, 1), np.float16), 1 / (float(np.mean(wanted**2)) + 0.015)


def squared_errors(shape, layers, batch):
    """Of each example in `batch` (N, H, W, C, 5), before and after the network."""
    count, height, width, channels, _ = batch.shape
    folded = (
        torch.from_numpy(batch).view(count, height // 2, 2, width // 2, 2, channels, 5).permute(0, 1, 3, 5, 6, 2, 4)
    )
    inputs, wanted = (part.float().flatten(3).contiguous() for part in (folded[:, :, :, :, :4], folded[:, :, :, :, 4]))
    errors = shape.apply(layers, inputs)[..., : 4 * channels] - wanted
    return wanted.square().mean(dim=(1, 2, 3)), errors.square().mean(dim=(1, 2, 3))


class Batches:
    """The batch of each step depends on the seed and the step alone, so that a resumed run is the same run."""

    def __init__(self, photos, preset, seed):
        self._photos, self._preset, self._seed = photos, preset, seed
        self._examples = {False: {}, True: {}}

    def at(self, step):
        colour, rng = step % COLOUR_EVERY == 0, np.random.default_rng([self._seed, 2, step])
        earlier = step // COLOUR_EVERY if colour else step - step // COLOUR_EVERY
        first, known = earlier // BATCHES_PER_EXAMPLE[colour], self._examples[colour]
        known.pop(first - 1, None)
        crops, weights = [], []
        for index in (first + rng.integers(POOL[colour], size=BATCH)).tolist():
            if index not in known:
                own = np.random.default_rng([self._seed, colour, index])
                pair = noisy_pair(own, self._photos, colour, index >= SCREENS_FROM[self._preset])
                known[index] = example(*pair, self._preset)
            (values, weight), (top, left) = known[index], rng.integers(-8, SIDE - CROP + 9, size=2).clip(0, SIDE - CROP)
            crops.append(scenes.turned(rng, values[top : top + CROP, left : left + CROP]))
            weights.append(weight)
        return np.array(crops, order="C"), torch.tensor(weights)


def validation_sets(photos, preset, count):
    rng = np.random.default_rng(0)

    def with_white(clean):
        return example(clean + rng.standard_normal(clean.shape), clean, preset)[0]

    kinds = {"dense": photos.dense, "grey": photos.grey, "colour": photos.colour}
    sets = {name: [with_white(kind(rng, 352) * 255 / 25) for _ in range(count)] for name, kind in kinds.items()}
    sets["soft"] = [example(*soft_with_noise(rng, scenes.specimen(rng, 352)), preset)[0] for _ in range(count)]
    return {name: np.stack(examples) for name, examples in sets.items()}


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("preset", choices=SHAPES)
    options = parser.parse_args()
    name, shape = f"polish_{options.preset}", SHAPES[options.preset]
    layers = new_layers(shape, 3 * 4 * FEATURES, options.seed)
    batches = Batches(scenes.Photos(options.data), options.preset, options.seed)
    held_back = validation_sets(scenes.Photos(options.data, validation=True), options.preset, options.validation)

    def loss_at(step):
        batch, weights = batches.at(step)
        before, after = squared_errors(shape, layers, batch)
        return ((after - before) * weights).mean()

    if options.warm_start:
        load_shipped(name, layers)

    def validate():
        gains = {
            name: 10 * torch.div(*squared_errors(shape, layers, batch)).log10().mean()
            for name, batch in held_back.items()
        }
        return ", ".join(f"{name} {gain:+.3f} dB" for name, gain in gains.items())

    train(layers, loss_at, validate, steps=options.steps, rate=0.005, checkpoint=options.checkpoints / f"{name}.pt")
    data = "train400, train_photos, train_colour and simulations"
    save(
        name, shape, layers.weights, options.output, origin_of(name, f"polish.py DATA {options.preset}", data, options)
    )


if __name__ == "__main__":
    main()
