"""Fit the constants of a preset's non-local passes, and write `fitted/passes_PRESET.json`.

The loss is the mean log squared error over crops at several σ. It is a least-squares problem, so each round is
one Levenberg–Marquardt step, with central differences for the Jacobian. Grey crops fit the main constants, colour
crops the two that only further channels use, and real and simulated camera noise the rows for cameras.
`--noise stack` fits `passes_stack_PRESET.json` on simulated clips, volumes and time series.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import imageio.v3 as iio
import numpy as np
from cameras import RealPairs, camera_pair
from scenes import Pair, Photos
from scipy import ndimage
from sequences import noisy_stack, staged

from pksvd_cli.denoising.presets import Kind, Preset, build_preset
from pksvd_cli.fitted.tables import FOLDER
from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.machine import available_cores
from pksvd_cli.noise.estimate import measure_noise
from pksvd_cli.noise.synthetic import add_noise
from pksvd_cli.space.working import WorkingSpace
from pksvd_cli.stages.group_filter import refine
from pksvd_cli.stages.passes import Pass, PassTable, heaviness, shipped_passes
from pksvd_cli.stages.search_paths import ALONE, Links
from pksvd_cli.stages.stage import Plane
from pksvd_cli.threads import Workers
from pksvd_cli.training.examples import EarlierStages, first_stages, white_noise
from pksvd_cli.volume.volume import Region, Volume


class Range(NamedTuple):
    """A constant's step for the differences, and its bounds."""

    step: float
    low: float
    high: float


class Variable(NamedTuple):
    """One constant, in the passes with these indices."""

    indices: Sequence[int]
    name: str
    range: Range


PER_PASS = {
    "guide_share": Range(0.07, 0, 1),
    "pilot_share": Range(0.03, 0, 1),
    "data_share": Range(0.05, -0.2, 1.2),
    "log_threshold": Range(0.15, -7, 1),
    "residual_power": Range(0.3, -3, 2),
    "contrast_power": Range(0.07, -0.5, 1.5),
    "linear": Range(0.2, -3, 4),
    "relaxation": Range(0.05, 0.3, 1.6),
}
FOR_ALL_PASSES = {
    "cubic": Range(0.5, -10, 0),
    "log_weight_floor": Range(0.7, -6, 2),
    "edge": Range(0.1, 0.2, 1),
    "locality": Range(0.07, 0.08, 1),
}
COLOUR = {"log_chroma": Range(0.15, -3, 3), "borrow": Range(0.01, 0.004, 0.4)}
FITTED = {"grey": PER_PASS, "colour": COLOUR, "camera": PER_PASS | COLOUR, "stack": PER_PASS}
SIGMAS = (15, 25, 50, 5, 25, 12, 80)
# Measured noise is never exact, so the constants must tolerate a σ that is a little off.
SIGMA_ERRORS = (1, 1, 1.08, 1, 0.94)
# The dampings and the step lengths that each round tries.
TRIALS = ((0.3, 1), (0.3, 2.5), (0.03, 1), (0.03, 2), (0.003, 1))
# In dB. A round that gains less is the last.
LEAST_GAIN = 0.001
EXECUTOR = ThreadPoolExecutor(available_cores())


@dataclass(frozen=True)
class Case:
    """Noisy planes in their working space, with the dictionary's estimate of them, and the clean ones."""

    space: WorkingSpace
    planes: Sequence[Plane]
    links: Links
    clean: list[np.ndarray]

    @classmethod
    def of_picture(cls, preset: Preset, pair: Pair, sigma: float | None = None, window: Region | None = None) -> Self:
        noisy, clean = (Volume(np.atleast_3d(each)) for each in pair)
        noise = white_noise(sigma, noisy.channels) if sigma else measure_noise(noisy)
        earlier = EarlierStages.fit(noisy, noise, replace(first_stages(preset, Kind.GENERAL, 1), robust=False))
        return cls(earlier.space, earlier.estimate(window).planes, ALONE, earlier.reference(clean, window))

    def estimates(self, passes: Sequence[Pass], known: Sequence[Sequence[Plane]] = ()) -> list[Sequence[Plane]]:
        """The planes before and after each pass, continuing from those already `known`."""
        estimates = list(known) or [self.planes]
        for settings in passes[len(estimates) - 1 :]:
            planes = [replace(plane, estimate=Canvas.of(plane.estimate.pixels)) for plane in estimates[-1]]
            refine(planes, settings, self.space.guide_weights, Workers(1), links=self.links)
            estimates.append(planes)
        return estimates

    def error(self, passes: Sequence[Pass], known: Sequence[Sequence[Plane]] = ()) -> np.ndarray:
        """That of every value after the last pass, in one row."""
        pairs = zip(self.estimates(passes, known)[-1], self.clean, strict=True)
        return np.ravel([self.space.unwhitened(plane.estimate.pixels - clean, Workers(1)) for plane, clean in pairs])


def read_set(folder: Path) -> list[np.ndarray]:
    return [iio.imread(path).astype(np.float32) for path in sorted(folder.glob("*.png"))]


def white_case(preset: Preset, clean: np.ndarray, index: int) -> Case:
    sigma = SIGMAS[index % len(SIGMAS)]
    assumed_sigma = sigma * SIGMA_ERRORS[index % len(SIGMA_ERRORS)]
    return Case.of_picture(preset, (add_noise(clean, sigma, index), clean), assumed_sigma)


def camera_case(preset: Preset, photos: Photos, real: RealPairs, seed: int) -> Case:
    pair = camera_pair(np.random.default_rng(seed), photos, real, 256)
    return Case.of_picture(preset, pair, window=np.s_[64:192, 64:192])


def stack_case(preset: Preset, photos: Photos, seed: int) -> Case:
    """The dictionary is learned from a wider stack than is kept, as it would be in use."""
    rng = np.random.default_rng(seed)
    while True:
        stack = staged(noisy_stack(rng, photos, 9, 112), preset, stages=2, window=np.s_[24:88, 24:88])
        if stack and len(stack.links.runs) == 1:
            return Case(*stack)


def crops(data: Path, count: int, colour: bool) -> Iterator[np.ndarray]:
    """In turn: a dense web picture, a sharp photo, and a photo enlarged to the softness of a modern sensor."""
    rng = np.random.default_rng(0)
    grey = read_set(data / "train400")
    photos = read_set(data / "train_colour")
    for index in range(count):
        cycle, kind = divmod(index, 3)
        if kind == 0 and not colour:
            yield grey[rng.integers(len(grey))]
            continue
        photo = photos[index * 5 % len(photos)] if colour else photos[cycle * 2 % 12 + kind - 1].mean(axis=2)
        zoom = 1.5 if kind == 2 else 1
        side = round(192 / zoom)
        top, left = rng.integers(0, 300, 2)
        crop = photo[top : top + side, left : left + side]
        yield ndimage.zoom(crop, (zoom, zoom, 1)[: crop.ndim])


def gain(cases: Sequence[Case], table: PassTable) -> float:
    """The mean gain in dB over the noisy crops."""
    errors = EXECUTOR.map(lambda case: case.error(table.blended(case.space.signal_power)), cases)
    return -10 * np.mean([np.log10(np.mean(error**2)) for error in errors])


def moved(passes: Sequence[Pass], variables: Sequence[Variable], steps: np.ndarray | list[int]) -> tuple[Pass, ...]:
    """`steps` are in units of each variable's own."""
    result = list(passes)
    for (indices, name, (unit, low, high)), step in zip(variables, steps, strict=True):
        for index in indices:
            value = np.clip(getattr(result[index], name) + step * unit, low, high)
            change: dict[str, Any] = {name: round(float(value), 3)}
            result[index] = result[index]._replace(**change)
    return tuple(result)


def linearise(case: Case, table: PassTable, variables: Sequence[Variable]) -> tuple[np.ndarray, np.ndarray]:
    """JᵀJ and the gradient of one case's loss, in the constants' means and in their slopes with heaviness."""
    passes = table.blended(case.space.signal_power)
    known = case.estimates(passes)
    scale = np.linalg.norm(case.error(passes, known))
    derivatives = []
    gradient = []
    for variable in variables:
        unchanged = known[: variable.indices[0] + 1]
        up, down = (case.error(moved(passes, [variable], [sign]), unchanged) / scale for sign in (1, -1))
        derivatives.append((up - down) / 2)
        gradient.append(np.log((up @ up) / (down @ down)) / 4)
    jacobian = np.array(derivatives)
    basis = np.array([1, 2 * heaviness(case.space.signal_power) - 1])
    return np.kron(np.outer(basis, basis), jacobian @ jacobian.T), np.kron(basis, gradient)


def stepped(table: PassTable, variables: Sequence[Variable], step: np.ndarray) -> PassTable:
    mean, slope = step.clip(-4, 4).reshape(2, -1)
    light = moved(table.light, variables, mean - slope)
    heavy = moved(table.heavy, variables, mean + slope)
    return replace(table, light=light, heavy=heavy)


def variables_of(table: PassTable, kind: str) -> list[Variable]:
    indices = range(len(table.light))
    variables = [Variable([index], name, bounds) for index in indices for name, bounds in FITTED[kind].items()]
    if kind != "colour":
        variables += [Variable(indices, name, bounds) for name, bounds in FOR_ALL_PASSES.items()]
    return variables


def levenberg_marquardt(cases: Sequence[Case], table: PassTable, kind: str, rounds: int) -> PassTable:
    variables = variables_of(table, kind)
    best = gain(cases, table)
    for _ in range(rounds):
        parts = list(EXECUTOR.map(partial(linearise, table=table, variables=variables), cases))
        curvature = np.sum([own for own, _ in parts], axis=0)
        gradient = np.sum([own for _, own in parts], axis=0)
        ridge = np.diag(np.diag(curvature) + 1e-5 * len(cases))
        steps = [-length * np.linalg.solve(curvature + damping * ridge, gradient) for damping, length in TRIALS]
        candidates = [stepped(table, variables, step) for step in steps]
        gains = [gain(cases, candidate) for candidate in candidates]
        reached = max(gains)
        print(f"# {best:.3f} dB, then {reached:.3f} dB", flush=True)
        if reached < best + LEAST_GAIN:
            break
        best = reached
        table = candidates[np.argmax(gains)]
    return table


def table_name(preset: str, kind: str) -> str:
    return f"passes_stack_{preset}" if kind == "stack" else f"passes_{preset}"


def cases_of(data: Path, preset: Preset, kind: str, count: int) -> list[Case]:
    if kind == "stack":
        return list(EXECUTOR.map(partial(stack_case, preset, Photos(data)), range(count)))
    if kind == "camera":
        cases = EXECUTOR.map(partial(camera_case, preset, Photos(data), RealPairs(data)), range(count))
        return [case for case in cases if case.space.noise.correlated_channels]
    return list(EXECUTOR.map(partial(white_case, preset), crops(data, count, kind == "colour"), range(count)))


def fitted_table(data: Path, preset: str, kind: str, count: int, rounds: int) -> PassTable:
    table = shipped_passes(table_name(preset, kind))
    cases = cases_of(data, build_preset(preset), kind, count)
    if kind != "camera":
        return levenberg_marquardt(cases, table, kind, rounds)
    fitted = levenberg_marquardt(cases, replace(table, light=table.camera, heavy=table.camera), kind, rounds)
    return replace(table, camera=fitted.blended(1.0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of training sets")
    parser.add_argument("preset", choices=("fast", "balanced", "best"))
    parser.add_argument("--noise", choices=FITTED, default="grey")
    parser.add_argument("--crops", type=int, default=42)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--output", type=Path, default=FOLDER, help="a folder, by default the package's")
    options = parser.parse_args()
    table = fitted_table(options.data, options.preset, options.noise, options.crops, options.rounds)

    command = f"python training/passes.py DATA {options.preset} --noise {options.noise}"
    command += f" --crops {options.crops} --rounds {options.rounds}"
    origin = {"script": command, "data": "train400, train_colour, train_photos and cameras/fit", "seed": 0}
    rows = {kind: [row._asdict() for row in passes] for kind, passes in vars(table).items() if passes}
    path = options.output / f"{table_name(options.preset, options.noise)}.json"
    path.write_text(json.dumps({"origin": origin, **rows}, indent=1) + "\n")


if __name__ == "__main__":
    main()
