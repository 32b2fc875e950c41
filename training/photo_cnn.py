"""Train the last stage for developed photos, and write `fitted/cnn_photo.npz`.

Examples go through the judge and the earlier stages as a user's photo does, so the network learns their errors too.
"""

from dataclasses import replace

import numpy as np
import scenes
import torch
from cameras import RealPairs, camera_pair
from crops import Pool, squared_errors
from learner import argument_parser, new_layers, origin_of, save, train
from polish import LARGE, colour_photo
from scenes import log_uniform, one_of

from pksvd_cli.denoising.denoiser import Denoiser
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.presets import PRESETS
from pksvd_cli.fitted.tables import FOLDER
from pksvd_cli.networks.weights import read_weights
from pksvd_cli.noise.estimate import measure_noise
from pksvd_cli.space.brightness import conserved_in_photo, free_of_clipping
from pksvd_cli.stages.photo_cnn import FEATURES, View
from pksvd_cli.stages.stage import Tile
from pksvd_cli.threads import Workers
from pksvd_cli.volume.volume import Volume

SIDE = 256
POOL, BATCHES_PER_EXAMPLE = 400, 2
# Errors below this variance, on the scale 0–255, cannot be seen.
UNSEEN = 0.7


def example(noisy, clean, noise, preset):
    """The network's inputs and what it should add, and the least squared error that counts."""
    volume, here, chosen = Volume(noisy.astype(np.uint8)), Workers(1), PRESETS[preset]
    denoiser = Denoiser.fit(volume, noise, replace(chosen, for_photos=chosen.for_photos[:2]), DenoiseOptions(), here)
    passage, space = denoiser.enter(volume, (), volume.whole, here), denoiser.space
    tile = Tile((passage.plane,))
    for step in denoiser.steps:
        tile = step.apply(tile, here)
    view, free = View(space, tile.planes[0], here), free_of_clipping(passage.stable)
    # The product keeps the photo's brightness, so a reference that was exposed a little differently must not count.
    planes = zip(np.moveaxis(clean, 2, 0), passage.pixels, passage.counted, strict=True)
    truth = np.array([conserved_in_photo(*each, free, (0, 0)) for each in planes])
    wanted = (view.opponent(space.stabilising.forward(truth, here)) - view.estimate) / view.unit
    wanted *= passage.counted.all(axis=0)
    values = np.concatenate([view.features(slice(None)), wanted[:, None].clip(-30, 30)], axis=1)
    unit = space.margin * noise.sigma * view.unit.mean()
    floor = UNSEEN / unit**2 + 0.15 * np.mean(wanted**2)
    return np.ascontiguousarray(values.transpose(2, 3, 0, 1), np.float16), float(floor)


def judged(noisy):
    """The noise, if the judge takes the picture for a developed photo."""
    noise = measure_noise(Volume(noisy.astype(np.uint8)))
    return noise if noise.correlated_channels and noise.places.drawn is None else None


def random_example(rng, photos, real):
    noise = None
    while noise is None:
        noisy, clean = camera_pair(rng, photos, real, SIDE)
        noise = judged(noisy)
    if rng.random() < 0.06 and noise.sigma < 10:
        # Texture is sometimes taken for noise, and must then be given back.
        noisy = clean = (255 * colour_photo(rng, photos, SIDE)).round().clip(0, 255)
    # The judge errs more on cameras that it has not seen.
    error = rng.lognormal(0, 0.15) if rng.random() < 0.85 else log_uniform(rng, 0.3, 1)
    channels = tuple(replace(each, sigma=each.sigma * error, variance=()) for each in noise.channels)
    return example(noisy, clean, replace(noise, channels=channels), one_of(rng, {"fast": 3, "balanced": 1}))


def validation_sets(data, count):
    photos, real, rng = scenes.Photos(data, True), RealPairs(data, True), np.random.default_rng(0)
    sets = {"mixed": [random_example(rng, photos, real)[0] for _ in range(2 * count)]}
    for kind, paths in real.kinds.items():
        pairs = [[np.asarray(each, np.float32)[:SIDE, :SIDE] for each in real.read(path)] for path in paths[::-1]]
        judgements = [(*pair, judged(pair[0])) for pair in pairs[:: max(1, len(pairs) // count)]]
        sets[kind] = [example(*each, "fast")[0] for each in judgements if each[2]]
    return {name: np.stack(examples) for name, examples in sets.items() if examples}


def start_from(name, layers):
    """Any network of this shape will do. One for white noise knows the first, third and fourth feature."""
    for key, values in read_weights(FOLDER / f"{name}.npz").items():
        own, values = layers.weights[key].data, torch.from_numpy(values)
        if own.shape == values.shape:
            own.copy_(values)
        else:
            own.view(9, 3, FEATURES, 4, -1)[:, :, [0, 2, 3]] = values.view(9, 3, 4, 4, -1)[:, :, [0, 2, 3]]


def main():
    options = argument_parser(__doc__).parse_args()
    layers = new_layers(LARGE, 3 * 4 * FEATURES, options.seed)
    photos, real = scenes.Photos(options.data), RealPairs(options.data)
    pool = Pool(lambda rng: random_example(rng, photos, real), [options.seed], POOL)
    held_back = validation_sets(options.data, options.validation)
    if options.warm_start:
        start_from(options.warm_start, layers)

    def loss_at(step):
        batch, floors = pool.batch(np.random.default_rng([options.seed, 2, step]), step // BATCHES_PER_EXAMPLE)
        before, after = squared_errors(LARGE, layers, batch)
        return ((after + floors) / (before + floors)).log().mean()

    def validate():
        ratios = {name: torch.div(*squared_errors(LARGE, layers, batch)) for name, batch in held_back.items()}
        return ", ".join(f"{name} {10 * each.log10().mean():+.3f} dB" for name, each in ratios.items())

    checkpoint = options.checkpoints / "cnn_photo.pt"
    train(layers, loss_at, validate, steps=options.steps, rate=0.004, checkpoint=checkpoint)
    data = "train400, train_photos, train_colour, cameras/fit, cameras/whole_fit and simulations"
    save("cnn_photo", LARGE, layers.weights, options.output, origin_of("photo.py DATA", data, options))


if __name__ == "__main__":
    main()
