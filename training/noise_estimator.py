"""Train the noise estimator, and write `fitted/noise_estimator.npz`."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np
import torch
from draws import any_of
from noise_samples import NoiseSample, NoiseSampler
from runs import Task, argument_parser, new_network, run_script, shipped_weights, train_and_export
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss
from torch.utils.data import DataLoader, Dataset

from pksvd_cli.networks.shape import Shape
from pksvd_cli.noise import outputs as layout
from pksvd_cli.noise.features import BANDS, COLOURS, FEATURES, LOG_SCALE, RINGS
from pksvd_cli.training.network import TrainableNetwork

SHAPE = Shape((48, 64, 64), (1, 1, 1), (1, 1, 0), layout.ON_CELLS, layout.IN_SUMMARY)
BATCH = 32
# Batches draw on the latest samples, and each step brings in a few new ones.
POOL_SIZE = 12_000
NEW_PER_STEP = 6
# Noise this far below a cell's own detail, as a log, is as good as none.
NEGLIGIBLE = -4.5
SPECTRUM_LENGTH = 64
# A Wiener filter that is told over twice the true variance leaves more error than there was. So a level that is too
# high by more than this log costs this many times as much again, in a grey image and in a colour one.
HARMLESS_EXCESS = 0.5
HARM_COST = 1.5
HARM_COST_IN_COLOUR = 0.5
SETS = "train400, train_photos, train_colour, train_berkeley, train_web, cameras/fit, cameras/whole_fit and simulations"


def start_from_observed_spectra(network: TrainableNetwork) -> None:
    """At first the summary gives the spectra that the features show, so that only their errors are left to learn."""
    direct = network.weights["direct"].data[0, :, layout.SPECTRA]

    def connect(first_feature: int, bands: np.ndarray, first_output: int, share: float) -> None:
        shown = bands.astype(np.float32)
        shown[:, 0] = shown[:, 1]
        shown -= shown[:, layout.MIDDLE_BAND].mean(axis=1, keepdims=True)
        features = slice(first_feature, first_feature + len(shown))
        outputs = slice(first_output, first_output + SPECTRUM_LENGTH)
        direct[features, outputs] += network.tensor(LOG_SCALE * share * shown)

    connect(0, BANDS, 0, 1)
    for first_feature in COLOURS:
        connect(first_feature, RINGS, SPECTRUM_LENGTH, 0.5)


def mean_of_known(loss: Callable[[Tensor, Tensor], Tensor], predicted: Tensor, labels: Tensor) -> Tensor:
    known = ~labels.isnan()
    return (loss(predicted, labels.nan_to_num()) * known).sum() / known.sum().clamp(min=1)


def smooth_l1(predicted: Tensor, labels: Tensor) -> Tensor:
    return smooth_l1_loss(predicted, labels, beta=0.05, reduction="none")


def level_loss(predicted: Tensor, labels: Tensor) -> Tensor:
    """Negligible levels are all alike."""
    predicted = torch.where(labels < NEGLIGIBLE, predicted.clamp(min=NEGLIGIBLE), predicted)
    return smooth_l1(predicted, labels.clamp(min=NEGLIGIBLE))


def harm(predicted: Tensor, labels: Tensor) -> Tensor:
    """How far a level is above the highest that does no harm."""
    return (predicted - labels.clamp(min=NEGLIGIBLE) - HARMLESS_EXCESS).relu()


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, labels, reduction="none")


def losses(network: TrainableNetwork, samples: Sequence[NoiseSample]) -> dict[str, Tensor]:
    """The terms of the loss, with their weights."""
    features, cells, whole = (network.tensor(np.array(each)).float() for each in zip(*samples, strict=True))
    outputs = network.apply(features)
    summary = network.summarise(features, outputs)
    levels = cells[..., layout.LEVELS]
    on_cells = outputs[..., : cells.shape[3]].unbind(3)
    log_error = on_cells[layout.LOG_ERROR]
    # Sure cells count for more, but by the root of their error only, so that hard ones are not given up
    # (β-NLL, Seitzer et al., 2022).
    emphasis = (-log_error.detach().clamp(-3, 1) / 2).exp()

    def emphasised(predicted: Tensor, labels: Tensor) -> Tensor:
        return level_loss(predicted, labels) * emphasis

    def laplace_likelihood(predicted: Tensor, labels: Tensor) -> Tensor:
        """|error| / b + log b, which trains only the scale b."""
        return smooth_l1(predicted.detach(), labels) * (-log_error.clamp(min=-4)).exp() + log_error.clamp(min=-4)

    is_colour = features[..., COLOURS[1] - 1]
    harm_costs = HARM_COST + (HARM_COST_IN_COLOUR - HARM_COST) * is_colour

    def costed_harm(predicted: Tensor, labels: Tensor) -> Tensor:
        return harm(predicted, labels) * harm_costs

    return {
        "level": mean_of_known(emphasised, on_cells[0], levels[..., 0]),
        "harm": mean_of_known(costed_harm, on_cells[0], levels[..., 0]),
        "error": 0.2 * mean_of_known(laplace_likelihood, on_cells[0], levels[..., 0]),
        "colour": 0.4 * mean_of_known(level_loss, torch.stack(on_cells[1:3], 3), levels[..., 1:]),
        "tail": mean_of_known(smooth_l1, on_cells[layout.LOG_TAIL], cells[..., layout.LOG_TAIL]),
        "graphics": 2 * mean_of_known(cross_entropy, on_cells[layout.GRAPHICS], cells[..., layout.GRAPHICS]),
        "kinds": mean_of_known(cross_entropy, summary[:, layout.KINDS], whole[:, layout.KINDS]),
        "spectra": 0.7 * mean_of_known(smooth_l1, summary[:, layout.SPECTRA], whole[:, layout.SPECTRA]),
    }


class NumberedSamples(Dataset[NoiseSample]):
    """An endless set, in which each sample depends on the seed and its number alone."""

    def __init__(self, sampler: NoiseSampler, seed: int) -> None:
        self._sampler = sampler
        self._seed = seed

    def __getitem__(self, index: int) -> NoiseSample:
        return self._sampler.make(np.random.default_rng([self._seed, 0, index]))


class Batches:
    """The batch of each step depends on the seed and the step alone, so that a resumed run is the same run."""

    def __init__(self, sampler: NoiseSampler, seed: int, first_pool_size: int, workers: int) -> None:
        self._dataset = NumberedSamples(sampler, seed)
        self._seed = seed
        self._first_pool_size = first_pool_size
        self._workers = workers
        self._samples: dict[int, NoiseSample] = {}
        self._new_samples: Iterator[list[NoiseSample]] | None = None

    def at(self, step: int) -> list[NoiseSample]:
        """Steps are asked for in order."""
        rng = np.random.default_rng([self._seed, 1, step])
        end = self._first_pool_size + NEW_PER_STEP * step
        newest = range(end - NEW_PER_STEP, end)
        if self._new_samples is None:
            self._new_samples = self._stream_from(newest.start)
        self._samples.update(zip(newest, next(self._new_samples), strict=True))
        for number in newest:
            self._samples.pop(number - POOL_SIZE, None)

        older = rng.integers(max(0, end - POOL_SIZE), end, BATCH - NEW_PER_STEP).tolist()
        batch = []
        for number in [*older, *newest]:
            if number not in self._samples:
                self._samples[number] = self._dataset[number]
            features, cells, summary = self._samples[number]
            # The statistics of a cell are the same in its mirror image.
            mirror = np.s_[:: any_of(rng, 1, -1), :: any_of(rng, 1, -1)]
            batch.append(NoiseSample(features[mirror], cells[mirror], summary))
        return batch

    def _stream_from(self, first: int) -> Iterator[list[NoiseSample]]:
        loader = DataLoader(
            self._dataset, NEW_PER_STEP, sampler=count(first), num_workers=self._workers, collate_fn=list
        )
        return iter(loader)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--workers", type=int, default=0, help="further processes that simulate, to keep up with a GPU")
    options = parser.parse_args()
    network = new_network(SHAPE, FEATURES, options)
    start_from_observed_spectra(network)
    if options.warm_start:
        network.load(shipped_weights(options.warm_start))
    sampler = NoiseSampler(options.data)
    # A trained network would be spoilt by overfitting to a few samples.
    batches = Batches(sampler, options.seed, 2000 if options.warm_start else BATCH, options.workers)
    validation = NoiseSampler(options.data, validation=True)
    held_out = [validation.make(np.random.default_rng([1, 2, number])) for number in range(27 * options.validation)]

    def loss_at(step: int) -> Tensor:
        first, *others = losses(network, batches.at(step)).values()
        return sum(others, first)

    def validate() -> str:
        return ", ".join(f"{name} {loss:.3f}" for name, loss in losses(network, held_out).items())

    task = Task(
        name="noise_estimator",
        command="noise_estimator.py DATA",
        sets=SETS,
        rate=0.0025 if options.warm_start else 0.004,
        files=sampler.paths,
        held_out=[array for sample in held_out for array in sample],
        loss_at=loss_at,
        validate=validate,
    )
    train_and_export(network, task, options)


if __name__ == "__main__":
    run_script(main)
