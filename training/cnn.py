"""Train a refinement network for white noise, and write `fitted/cnn_NAME.npz`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scenes
from cnn_samples import cfa_pair, colour_photo, example, noisy_measurement, noisy_pair, stack_example
from numpy.random import Generator
from runs import CLEAN_SETS, Task, argument_parser, new_network, run_script, shipped_weights, train_and_export
from scenes import Pair, Photos, SceneMaker
from torch import Tensor

from pksvd_cli.networks.shape import Shape
from pksvd_cli.stages.cfa_cnn import FEATURES as CFA_FEATURES
from pksvd_cli.stages.cnn import FEATURES
from pksvd_cli.training.batches import ExamplePool, mean_gain, squared_errors
from pksvd_cli.training.examples import Example


class Recipe(NamedTuple):
    """The network follows the stages of `preset`. `kinds` says what each batch holds, and repeats."""

    shape: Shape
    preset: str
    kinds: tuple[str, ...]


SMALL = Shape((32, 64, 64), (0, 1, 1), (1, 1, 0), 16)
LARGE = Shape((48, 96, 128), (1, 1, 2), (1, 2, 0), 16)
RECIPES = {
    "fast": Recipe(SMALL, "fast", ("colour", "grey", "grey", "grey")),
    "grey": Recipe(LARGE, "balanced", ("grey",)),
    "colour": Recipe(LARGE, "balanced", ("colour",)),
    "cfa": Recipe(LARGE, "balanced", ("cfa",)),
    "stack": Recipe(LARGE, "balanced", ("stack",)),
}
# Batches draw on the latest examples. A new one comes in after so many batches of its kind.
POOL_SIZES = {"grey": 240, "colour": 160, "cfa": 240, "stack": 200}
BATCHES_PER_EXAMPLE = {"grey": 6, "colour": 8, "cfa": 6, "stack": 5}
VALIDATION_SIDE = 352


def random_example(rng: Generator, *, kind: str, photos: Photos, preset: str) -> Example:
    if kind == "stack":
        return stack_example(rng, photos)
    if kind == "cfa":
        return example(*cfa_pair(rng, photos), preset=preset)
    return example(*noisy_pair(rng, photos, kind == "colour"), preset=preset)


def validation_sets(photos: Photos, recipe: Recipe, count: int) -> dict[str, np.ndarray]:
    """A few named batches of whole examples."""
    rng = np.random.default_rng(0)
    if "stack" in recipe.kinds:
        return {"stack": np.concatenate([stack_example(rng, photos, 9).values[::4] for _ in range(2 * count)])}

    def at_sigma_25(make_scene: SceneMaker) -> Pair:
        clean = make_scene(rng, VALIDATION_SIDE) * 255 / 25
        return clean + rng.standard_normal(clean.shape), clean

    makers: dict[str, dict[str, Callable[[], tuple]]] = {
        "grey": {
            "dense": lambda: at_sigma_25(photos.dense),
            "grey": lambda: at_sigma_25(photos.grey),
            "soft": lambda: noisy_measurement(rng, scenes.specimen(rng, VALIDATION_SIDE)),
        },
        "colour": {
            "colour": lambda: at_sigma_25(photos.colour),
            "web": lambda: at_sigma_25(lambda rng, side: colour_photo(rng, photos, side)),
        },
        "cfa": {
            "cfa": lambda: cfa_pair(rng, photos, VALIDATION_SIDE),
            "more": lambda: cfa_pair(rng, photos, VALIDATION_SIDE),
        },
    }
    sets = {}
    for kind in dict.fromkeys(recipe.kinds):
        for name, make_pair in makers[kind].items():
            sets[name] = np.stack([example(*make_pair(), preset=recipe.preset).values for _ in range(count)])
    return sets


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("name", choices=RECIPES)
    options = parser.parse_args()
    recipe = RECIPES[options.name]
    features = CFA_FEATURES if "cfa" in recipe.kinds else 3 * FEATURES
    network = new_network(recipe.shape, 4 * features, options)
    if options.warm_start:
        network.load(shipped_weights(options.warm_start))
    if options.warm_start == "cnn_grey" and options.name in ("cfa", "stack"):
        # These inputs were other channels there.
        network.weights["first"].data[:, 4 * FEATURES :] = 0

    photos = Photos(options.data)
    held_out = validation_sets(Photos(options.data, validation=True), recipe, options.validation)
    pools = {}
    for number, (kind, size) in enumerate(POOL_SIZES.items()):
        make = partial(random_example, kind=kind, photos=photos, preset=recipe.preset)
        pools[kind] = ExamplePool(make, [options.seed, number], size)

    def loss_at(step: int) -> Tensor:
        kind = recipe.kinds[step % len(recipe.kinds)]
        earlier_batches = step * recipe.kinds.count(kind) // len(recipe.kinds)
        rng = np.random.default_rng([options.seed, 2, step])
        values, weights = pools[kind].batch(rng, earlier_batches // BATCHES_PER_EXAMPLE[kind])
        before, after = squared_errors(network, values)
        return ((after - before) * network.tensor(weights)).mean()

    def validate() -> str:
        return ", ".join(f"{name} {mean_gain(network, values):+.3f} dB" for name, values in held_out.items())

    task = Task(
        name=f"cnn_{options.name}",
        command=f"cnn.py DATA {options.name}",
        sets=CLEAN_SETS,
        rate=0.003 if options.warm_start else 0.005,
        files=photos.paths,
        held_out=held_out.values(),
        loss_at=loss_at,
        validate=validate,
    )
    train_and_export(network, task, options)


if __name__ == "__main__":
    run_script(main)
