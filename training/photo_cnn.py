"""Train the refinement network for developed photos, and write `fitted/cnn_photo.npz`.

Examples go through the noise estimator and the earlier stages as a user's photo does, so it learns their errors too.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from cameras import RealPairs, camera_pair
from cnn import LARGE
from cnn_samples import colour_photo
from draws import log_uniform, one_of
from numpy.random import Generator
from runs import ALL_SETS, Task, argument_parser, new_network, run_script, shipped_weights, train_and_export
from scenes import Photos
from torch import Tensor

from pksvd_cli.denoising.presets import Kind, build_preset
from pksvd_cli.noise.estimate import Measurement, measure_noise
from pksvd_cli.space.brightness import conserved_in_photo, free_of_clipping
from pksvd_cli.stages.photo_cnn import FEATURES, PhotoFeatures
from pksvd_cli.threads import Workers
from pksvd_cli.training.batches import ExamplePool, mean_gain, squared_errors
from pksvd_cli.training.examples import EarlierStages, Example, first_stages
from pksvd_cli.training.network import TrainableNetwork
from pksvd_cli.volume.volume import Volume

SIDE = 256
POOL_SIZE = 400
BATCHES_PER_EXAMPLE = 2
# Errors below this variance, on the scale 0–255, cannot be seen.
INVISIBLE_VARIANCE = 0.7
# The features that a network for white noise has too.
COMMON_FEATURES = [0, 2, 3]


def example(noisy: np.ndarray, clean: np.ndarray, noise: Measurement, preset: str) -> Example:
    """Its loss constant is the least squared error that counts."""
    workers = Workers(1)
    volume = Volume(noisy.astype(np.uint8))
    earlier = EarlierStages.fit(volume, noise, first_stages(build_preset(preset), Kind.PHOTO, 2))
    space = earlier.space
    (plane,) = earlier.estimate().planes
    view = PhotoFeatures(space, plane, workers)

    # The product keeps the photo's brightness, so a reference that was exposed a little differently must not count.
    (source,) = earlier.preprocess(volume).values()
    free = free_of_clipping(source.stable)
    channels = zip(np.moveaxis(clean, 2, 0), source.pixels, source.valid, strict=True)
    truth = np.array([conserved_in_photo(own, pixels, valid, free, (0, 0)) for own, pixels, valid in channels])
    targets = (view.opponent(space.stabilising.forward(truth, workers)) - view.estimate) / view.unit
    targets *= source.valid.all(axis=0)

    unit = space.margin * noise.model.sigma * view.unit.mean()
    floor = INVISIBLE_VARIANCE / unit**2 + 0.15 * np.mean(targets**2)
    return Example.of(view.features(slice(None)), targets.clip(-30, 30), float(floor))


def photo_noise(noisy: np.ndarray) -> Measurement | None:
    """The noise, if the estimator takes the picture for a developed photo without graphics."""
    noise = measure_noise(Volume(noisy.astype(np.uint8)))
    return noise if noise.model.correlated_channels and noise.maps.graphics is None else None


def scaled(noise: Measurement, factor: float) -> Measurement:
    channels = tuple(replace(each, sigma=each.sigma * factor, variance=()) for each in noise.model.channels)
    return noise._replace(model=replace(noise.model, channels=channels))


def random_example(rng: Generator, photos: Photos, real: RealPairs) -> Example:
    noise = None
    while noise is None:
        noisy, clean = camera_pair(rng, photos, real, SIDE)
        noise = photo_noise(noisy)
    if rng.random() < 0.06 and noise.model.sigma < 10:
        # Texture is sometimes taken for noise, and must then be given back.
        clean = (255 * colour_photo(rng, photos, SIDE)).round().clip(0, 255)
        noisy = clean
    # The estimator errs more on cameras that it has not seen.
    error = rng.lognormal(0, 0.15) if rng.random() < 0.85 else log_uniform(rng, 0.3, 1)
    return example(noisy, clean, scaled(noise, error), one_of(rng, {"fast": 3, "balanced": 1}))


def validation_sets(data: Path, count: int) -> dict[str, np.ndarray]:
    """A batch of mixed examples, and one for each set of real pairs."""
    photos = Photos(data, validation=True)
    real = RealPairs(data, validation=True)
    rng = np.random.default_rng(0)
    sets = {"mixed": [random_example(rng, photos, real).values for _ in range(2 * count)]}
    for name, paths in real.sets.items():
        sets[name] = []
        stride = max(1, len(paths) // count)
        for path in paths[::-stride]:
            noisy, clean = (np.asarray(each, np.float32)[:SIDE, :SIDE] for each in real.read(path))
            noise = photo_noise(noisy)
            if noise:
                sets[name].append(example(noisy, clean, noise, "fast").values)
    return {name: np.stack(examples) for name, examples in sets.items() if examples}


def warm_start(network: TrainableNetwork, name: str) -> None:
    """Any network of this shape will do. From one for white noise, the first layer takes the features that it can."""
    weights = shipped_weights(name)
    first = network.arrays()["first"]
    if weights["first"].shape != first.shape:
        theirs = weights["first"].reshape(9, 3, 4, 4, -1)
        first.reshape(9, 3, FEATURES, 4, -1)[:, :, COMMON_FEATURES] = theirs[:, :, COMMON_FEATURES]
        weights["first"] = first
    network.load(weights)


def main() -> None:
    options = argument_parser(__doc__).parse_args()
    network = new_network(LARGE, 3 * 4 * FEATURES, options)
    if options.warm_start:
        warm_start(network, options.warm_start)
    photos = Photos(options.data)
    real = RealPairs(options.data)
    pool = ExamplePool(lambda rng: random_example(rng, photos, real), [options.seed], POOL_SIZE)
    held_out = validation_sets(options.data, options.validation)

    def loss_at(step: int) -> Tensor:
        batch = pool.batch(np.random.default_rng([options.seed, 2, step]), step // BATCHES_PER_EXAMPLE)
        floors = network.tensor(batch.loss_constants)
        before, after = squared_errors(network, batch.values)
        return ((after + floors) / (before + floors)).log().mean()

    def validate() -> str:
        return ", ".join(f"{name} {mean_gain(network, values):+.3f} dB" for name, values in held_out.items())

    task = Task(
        name="cnn_photo",
        command="photo_cnn.py DATA",
        sets=ALL_SETS,
        rate=0.004,
        files=[*photos.paths, *real.paths],
        held_out=held_out.values(),
        loss_at=loss_at,
        validate=validate,
    )
    train_and_export(network, task, options)


if __name__ == "__main__":
    run_script(main)
