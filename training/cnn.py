"""Train a last stage for white noise, and write `fitted/polish_NAME.npz`."""

from functools import partial
from typing import NamedTuple

import drawings
import numpy as np
import scenes
import sequences
import torch
from cameras import under_filters
from crops import Pool, squared_errors
from learner import argument_parser, load_shipped, new_layers, origin_of, save, train
from scenes import counted, log_uniform, one_of
from scipy import ndimage

from pksvd_cli.denoising.denoiser import Denoiser
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.presets import PRESETS, Preset
from pksvd_cli.networks.shape import Shape
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.stages.cfa_cnn import FEATURES as MOSAIC_FEATURES
from pksvd_cli.stages.cfa_cnn import CFAFeatures
from pksvd_cli.stages.cnn import FEATURES, features
from pksvd_cli.stages.stack_cnn import StackFeatures
from pksvd_cli.stages.stage import Tile
from pksvd_cli.threads import Workers
from pksvd_cli.volume.volume import Volume


class Recipe(NamedTuple):
    """The network follows the stages of `preset`. `kinds` says what each batch holds, and repeats."""

    shape: Shape
    preset: str
    kinds: tuple[str, ...]


LARGE = Shape((48, 96, 128), (1, 1, 2), (1, 2, 0), 16)
RECIPES = {
    "fast": Recipe(Shape((32, 64, 64), (0, 1, 1), (1, 1, 0), 16), "fast", ("colour", "grey", "grey", "grey")),
    "grey": Recipe(LARGE, "balanced", ("grey",)),
    "colour": Recipe(LARGE, "balanced", ("colour",)),
    "mosaic": Recipe(LARGE, "balanced", ("mosaic",)),
    "stack": Recipe(LARGE, "balanced", ("stack",)),
}
SIDE = 360
# Batches draw on the latest examples. A new one comes in after so many batches of its kind.
POOL, BATCHES_PER_EXAMPLE = (
    {"grey": 240, "colour": 160, "mosaic": 240, "stack": 200},
    {"grey": 6, "colour": 8, "mosaic": 6, "stack": 5},
)


def photo_with_noise(rng, clean):
    """White noise, mostly of the usual strengths. A whitening filter sharpens a picture, so some are sharpened."""
    if rng.random() < 0.06:
        clean = clean + rng.uniform(0, 3) * (clean - ndimage.gaussian_filter(clean, rng.uniform(0.5, 2), axes=(0, 1)))
    clean = clean * 255 / (log_uniform(rng, 11, 58) if rng.random() < 0.82 else log_uniform(rng, 1, 110))
    return clean + rng.standard_normal(clean.shape, np.float32), clean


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


def colour_photo(rng, photos, side):
    """Most colour photos have been through JPEG, which halves the resolution of their colours."""
    photo = one_of(rng, {photos.colour: 7, photos.coloured: 3})(rng, side)
    return drawings.through_jpeg(rng, 255 * photo, rng.integers(85, 99)) / 255 if rng.random() < 0.55 else photo


def noisy_pair(rng, photos, colour):
    """A noisy scene and the clean one, in units of the noise's σ."""
    if colour:
        if rng.random() < 0.06:
            return soft_with_noise(rng, scenes.stained(rng, SIDE))
        return photo_with_noise(rng, colour_photo(rng, photos, SIDE))
    if rng.random() < 0.03:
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


def mosaic_pair(rng, photos, side=SIDE):
    """Stabilised photon counts under colour filters, the clean ones, and the pattern."""
    light, mosaic = under_filters(rng, photos, side)
    photons, read_variance = light * log_uniform(rng, 40, 8000), log_uniform(rng, 1, 5) ** 2
    # Read noise is close enough to the shot noise of an even glow.
    return *counted(rng, photons + read_variance), mosaic


def example(noisy, clean, mosaic=None, *, preset):
    """(H, W, C, F + 1): the network's inputs and what it should add. Also the weight of its squared errors."""
    noisy, clean, here = *(Volume(np.atleast_3d(each).astype(np.float32)) for each in (noisy, clean)), Workers(1)
    noise, chosen = NoiseModel((ChannelNoise(1.0),) * noisy.channels), PRESETS[preset]
    earlier = Preset(chosen.patches, chosen.stages[:2], published_only=True)
    denoiser = Denoiser.fit(noisy, noise, earlier, DenoiseOptions(), here)
    plane, truth = (denoiser.enter(each, (), each.whole, here).plane for each in (noisy, clean))
    tile = Tile((plane,))
    for step in denoiser.steps:
        tile = step.apply(tile, here)
    (plane,), every_row = tile.planes, slice(None)
    inputs = CFAFeatures(mosaic, plane, (0, 0), here).features(every_row) if mosaic else features(plane, every_row)
    return packed(inputs, truth.noisy.pixels - plane.estimate.pixels)


def packed(inputs, wanted):
    values = np.moveaxis(np.concatenate([inputs, wanted[..., None, :, :]], axis=-3), (-4, -3), (-2, -1))
    # With this weight the loss follows the mean of the images' PSNRs.
    return np.ascontiguousarray(values, np.float16), 1 / (float(np.mean(wanted**2)) + 0.015)


def stack_example(rng, photos, planes=None):
    """The same for each linked plane of a stack. The network serves `fast` too, and so sees some of its work."""
    found, preset = None, PRESETS[one_of(rng, {"balanced": 4, "fast": 1})]
    while found is None or max(map(len, found[1].links.runs)) < 2:
        count = planes or int(rng.choice([2, 3, 4, 4, 6, 9, 12, 14, 14]))
        found = sequences.staged(*sequences.noisy_stack(rng, photos, count, 128), preset, steps=3)
    _, tile, truths = found
    places = [(place, run) for run in tile.links.runs if len(run) > 1 for place in run]
    inputs = [StackFeatures(tile.planes, tile.links, *each, slice(0, 1)).features(slice(None)) for each in places]
    return packed(np.array(inputs), np.array([truths[at] - tile.planes[at].estimate.pixels for at, _ in places]))


def validation_sets(photos, recipe, count):
    rng = np.random.default_rng(0)

    def with_white(kind):
        clean = kind(rng, side=352) * 255 / 25
        return clean + rng.standard_normal(clean.shape), clean

    if "stack" in recipe.kinds:
        return {"stack": np.concatenate([stack_example(rng, photos, 9)[0][::4] for _ in range(2 * count)])}
    makers = {
        "grey": {"dense": partial(with_white, photos.dense), "grey": partial(with_white, photos.grey)},
        "colour": {
            "colour": partial(with_white, photos.colour),
            "web": partial(with_white, partial(colour_photo, photos=photos)),
        },
        "mosaic": {"mosaic": partial(mosaic_pair, rng, photos, 352), "more": partial(mosaic_pair, rng, photos, 352)},
    }
    makers["grey"]["soft"] = lambda: soft_with_noise(rng, scenes.specimen(rng, 352))
    return {
        name: np.stack([example(*make(), preset=recipe.preset)[0] for _ in range(count)])
        for kind in dict.fromkeys(recipe.kinds)
        for name, make in makers[kind].items()
    }


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("name", choices=RECIPES)
    options = parser.parse_args()
    name, recipe = f"polish_{options.name}", RECIPES[options.name]
    shape, photos = recipe.shape, scenes.Photos(options.data)
    layers = new_layers(shape, 4 * (MOSAIC_FEATURES if "mosaic" in recipe.kinds else 3 * FEATURES), options.seed)
    held_back = validation_sets(scenes.Photos(options.data, validation=True), recipe, options.validation)

    def random_example(kind, rng):
        if kind == "stack":
            return stack_example(rng, photos)
        pair = mosaic_pair(rng, photos) if kind == "mosaic" else noisy_pair(rng, photos, kind == "colour")
        return example(*pair, preset=recipe.preset)

    pools = {
        kind: Pool(partial(random_example, kind), [options.seed, number], size)
        for number, (kind, size) in enumerate(POOL.items())
    }

    def loss_at(step):
        kind = recipe.kinds[step % len(recipe.kinds)]
        earlier = step * recipe.kinds.count(kind) // len(recipe.kinds)
        rng = np.random.default_rng([options.seed, 2, step])
        batch, weights = pools[kind].batch(rng, earlier // BATCHES_PER_EXAMPLE[kind])
        before, after = squared_errors(shape, layers, batch)
        return ((after - before) * weights).mean()

    if options.warm_start:
        load_shipped(options.warm_start, layers)
    if options.warm_start == "cnn_grey" and options.name in ("mosaic", "stack"):
        # These inputs were other channels there.
        layers.weights["first"].data[:, 4 * FEATURES :] = 0

    def validate():
        gains = {
            name: 10 * torch.div(*squared_errors(shape, layers, batch)).log10().mean()
            for name, batch in held_back.items()
        }
        return ", ".join(f"{name} {gain:+.3f} dB" for name, gain in gains.items())

    rate = 0.003 if options.warm_start else 0.005
    train(layers, loss_at, validate, steps=options.steps, rate=rate, checkpoint=options.checkpoints / f"{name}.pt")
    data = "train400, train_photos, train_colour and simulations"
    save(name, shape, layers.weights, options.output, origin_of(f"polish.py DATA {options.name}", data, options))


if __name__ == "__main__":
    main()
