"""Train the judge of noise, and write `fitted/judge.npz`."""

import numpy as np
import torch
from exhibits import Exhibits
from learner import argument_parser, load_shipped, new_layers, origin_of, save, train
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from pksvd_cli.networks.shape import Shape
from pksvd_cli.noise import outputs as layout
from pksvd_cli.noise.features import BANDS, COLOURS, FEATURES, LOG_SCALE, RINGS

SHAPE = Shape((48, 64, 64), (1, 1, 1), (1, 1, 0), layout.ON_CELLS, layout.IN_SUMMARY)
BATCH = 16
# Batches draw on the latest exhibits, and each step brings in a few new ones.
POOL, NEW_PER_STEP = 12_000, 3
# Noise this far below a cell's own detail, as a log, is as good as none.
NEGLIGIBLE = -4.5


def mean_of_known(loss, outputs, wanted):
    known = ~wanted.isnan()
    return (loss(outputs, wanted.nan_to_num()) * known).sum() / known.sum().clamp(min=1)


def start_from_observed_spectra(layers):
    """At first the summary gives the spectra that the evidence shows, so that only their errors are left to learn."""
    direct = layers.weights["direct"].data[0, :, layout.SPECTRA]
    for start, bands, spectrum, share in [(0, BANDS, 0, 1), *((start, RINGS, 64, 0.5) for start in COLOURS)]:
        shown = bands.astype(np.float32)
        shown[:, 0] = shown[:, 1]
        shown -= shown[:, layout.MIDDLE_BAND].mean(axis=1, keepdims=True)
        direct[start : start + len(shown), spectrum : spectrum + 64] += torch.from_numpy(LOG_SCALE * share * shown)


def distance(found, wanted):
    return smooth_l1_loss(found, wanted, beta=0.05, reduction="none")


def level_distance(found, wanted):
    return distance(torch.where(wanted < NEGLIGIBLE, found.clamp(min=NEGLIGIBLE), found), wanted.clamp(min=NEGLIGIBLE))


def surprise(found, wanted):
    return binary_cross_entropy_with_logits(found, wanted, reduction="none")


def losses(layers, exhibits):
    features, cells, whole = (torch.from_numpy(np.array(each)).float() for each in zip(*exhibits, strict=True))
    outputs = SHAPE.apply(layers, features)
    summary, levels = SHAPE.summarise(layers, features, outputs)[:, 0, 0], cells[..., layout.LEVELS]
    on_cells = outputs[..., : cells.shape[3]].unbind(3)
    log_error = on_cells[layout.LOG_ERROR]
    # Sure cells count for more, but by the root of their error only, so that hard ones are not given up
    # (Seitzer et al., 2022).
    emphasis = (-log_error.detach().clamp(-3, 1) / 2).exp()

    def laplace(found, wanted):
        return distance(found.detach(), wanted) * (-log_error.clamp(min=-4)).exp() + log_error.clamp(min=-4)

    return {
        "level": mean_of_known(lambda *pair: level_distance(*pair) * emphasis, on_cells[0], levels[..., 0]),
        "error": 0.2 * mean_of_known(laplace, on_cells[0], levels[..., 0]),
        "colour": 0.4 * mean_of_known(level_distance, torch.stack(on_cells[1:3], 3), levels[..., 1:]),
        "tail": mean_of_known(distance, on_cells[layout.LOG_TAIL], cells[..., layout.LOG_TAIL]),
        "drawn": 2 * mean_of_known(surprise, on_cells[layout.GRAPHICS], cells[..., layout.GRAPHICS]),
        "kinds": mean_of_known(surprise, summary[:, layout.KINDS], whole[:, layout.KINDS]),
        "spectra": 0.7 * mean_of_known(distance, summary[:, layout.SPECTRA], whole[:, layout.SPECTRA]),
    }


class Batches:
    """The batch of each step depends on the seed and the step alone, so that a resumed run is the same run."""

    def __init__(self, exhibits, seed, first_pool):
        self._exhibits, self._seed, self._first_pool, self._made = exhibits, seed, first_pool, {}

    def at(self, step):
        rng, count = np.random.default_rng([self._seed, 1, step]), self._first_pool + NEW_PER_STEP * step
        for index in range(count - POOL - NEW_PER_STEP, count - POOL):
            self._made.pop(index, None)
        older = rng.integers(max(0, count - POOL), count, BATCH - NEW_PER_STEP).tolist()
        for index in [*older, *range(count - NEW_PER_STEP, count)]:
            if index not in self._made:
                self._made[index] = self._exhibits.make(np.random.default_rng([self._seed, 0, index]))
            features, cells, whole = self._made[index]
            # The statistics of a cell are the same in its mirror image.
            mirror = np.s_[:: rng.choice([1, -1]), :: rng.choice([1, -1])]
            yield features[mirror], cells[mirror], whole


def main():
    options = argument_parser(__doc__).parse_args()
    layers = new_layers(SHAPE, FEATURES, options.seed)
    # A trained network would be spoilt by learning a few exhibits by heart.
    batches = Batches(Exhibits(options.data), options.seed, 2000 if options.warm_start else BATCH)
    start_from_observed_spectra(layers)
    exhibits = Exhibits(options.data, validation=True)
    held_back = [exhibits.make(np.random.default_rng([1, 2, index])) for index in range(27 * options.validation)]

    if options.warm_start:
        load_shipped(options.warm_start, layers)

    def validate():
        return ", ".join(f"{name} {loss:.3f}" for name, loss in losses(layers, held_back).items())

    train(
        layers,
        lambda step: sum(losses(layers, list(batches.at(step))).values()),
        validate,
        steps=options.steps,
        rate=0.0025 if options.warm_start else 0.004,
        checkpoint=options.checkpoints / "judge.pt",
    )
    data = "train400, train_photos, train_colour, cameras/fit, cameras/whole_fit and simulations"
    save("judge", SHAPE, layers.weights, options.output, origin_of("judge.py DATA", data, options))


if __name__ == "__main__":
    main()
