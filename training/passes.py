"""Fit the constants of a preset's passes on train400 and train_colour, and write `fitted/passes_PRESET.json`.

The loss is the mean log squared error over crops at several σ. It is a least-squares problem, so each round is
one damped Gauss-Newton step, with central differences for the Jacobian. Grey crops fit the main constants, colour
crops the two that only further channels use, and real and simulated camera noise the rows for cameras.
`--noise stack` fits `passes_stack_PRESET.json` on simulated clips, volumes and time series.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from cameras import RealPairs, camera_pair
from scenes import Photos
from scipy import ndimage
from sequences import noisy_stack, staged

from pksvd_cli.denoising.denoiser import Denoiser
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.presets import PRESETS, Preset
from pksvd_cli.fitted.tables import FOLDER
from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.machine import available_cores
from pksvd_cli.noise.estimate import measure_noise
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.noise.synthetic import add_noise
from pksvd_cli.stages.group_filter import refine
from pksvd_cli.stages.passes import PassTable, heaviness
from pksvd_cli.stages.search_paths import ALONE
from pksvd_cli.stages.stage import Tile
from pksvd_cli.threads import Workers
from pksvd_cli.volume.volume import Volume

# Each constant's step for the differences, and its bounds.
PER_PASS = {
    "guide_share": (0.07, 0, 1),
    "pilot_share": (0.03, 0, 1),
    "data_share": (0.05, -0.2, 1.2),
    "log_threshold": (0.15, -7, 1),
    "residual_power": (0.3, -3, 2),
    "contrast_power": (0.07, -0.5, 1.5),
    "linear": (0.2, -3, 4),
    "relaxation": (0.05, 0.3, 1.6),
}
SHARED = {
    "cubic": (0.5, -10, 0),
    "log_weight_floor": (0.7, -6, 2),
    "edge": (0.1, 0.2, 1),
    "locality": (0.07, 0.08, 1),
}
COLOUR = {"log_chroma": (0.15, -3, 3), "borrow": (0.01, 0.004, 0.4)}
FITTED = {"grey": PER_PASS, "colour": COLOUR, "camera": PER_PASS | COLOUR, "stack": PER_PASS}
SIGMAS = (15, 25, 50, 5, 25, 12, 80)
# Measured noise is never exact, so the constants must tolerate a σ that is a little off.
MISJUDGED = (1, 1, 1.08, 1, 0.94)
POOL = ThreadPoolExecutor(available_cores())


class Case:
    """Noisy planes in their working space, with the dictionary's estimate of them, and the clean ones."""

    def __init__(self, space, tile, clean):
        self.space, self.planes, self.links, self.clean = space, tile.planes, tile.links or ALONE, clean

    @classmethod
    def of_picture(cls, preset, noisy, clean, sigma=None, crop=None):
        noisy, clean, here = Volume(np.atleast_3d(noisy)), Volume(np.atleast_3d(clean)), Workers(1)
        noise = NoiseModel((ChannelNoise(sigma),) * noisy.channels) if sigma else measure_noise(noisy)
        first_stage = Preset(preset.patches, preset.stages[:1], published_only=True)
        denoiser = Denoiser.fit(noisy, noise, first_stage, DenoiseOptions(sigma), here)
        plane, truth = (denoiser.enter(each, (), crop or each.whole, here).plane for each in (noisy, clean))
        return cls(denoiser.space, denoiser.steps[0].apply(Tile((plane,)), here), truth.noisy.pixels[None])

    def estimates(self, passes, known=()):
        """The planes before and after each pass, continuing from those already `known`."""
        estimates = list(known) or [self.planes]
        for settings in passes[len(estimates) - 1 :]:
            estimates.append([replace(plane, estimate=Canvas.of(plane.estimate.pixels)) for plane in estimates[-1]])
            refine(estimates[-1], settings, self.space.guide_weights, Workers(1), links=self.links)
        return estimates

    def error(self, passes, known=()):
        pairs = zip(self.estimates(passes, known)[-1], self.clean, strict=True)
        return np.ravel([self.space.unwhitened(plane.estimate.pixels - clean, Workers(1)) for plane, clean in pairs])


def read_set(folder):
    return [iio.imread(path).astype(np.float32) for path in sorted(folder.glob("*.png"))]


def white_case(preset, clean, index):
    sigma = SIGMAS[index % len(SIGMAS)]
    return Case.of_picture(preset, add_noise(clean, sigma, index), clean, sigma * MISJUDGED[index % len(MISJUDGED)])


def camera_case(preset, photos, real, seed):
    pair = camera_pair(np.random.default_rng(seed), photos, real, 256)
    return Case.of_picture(preset, *pair, crop=np.s_[64:192, 64:192])


def stack_case(preset, photos, seed):
    """The dictionary is learned from a wider stack than is kept, as it would be in use."""
    rng = np.random.default_rng(seed)
    while True:
        found = staged(*noisy_stack(rng, photos, 9, 112), preset, steps=2, window=np.s_[24:88, 24:88])
        if found and len(found[1].links.runs) == 1:
            return Case(*found)


def crops(data, count, colour):
    """Dense web pictures, sharp photos, and photos enlarged to the softness of a modern sensor."""
    rng = np.random.default_rng(0)
    grey, photos = read_set(data / "train400"), read_set(data / "train_colour")
    for index in range(count):
        if index % 3 == 0 and not colour:
            yield grey[rng.integers(len(grey))]
            continue
        photo = photos[index * 5 % len(photos)] if colour else photos[index // 3 * 2 % 12 + index % 3 - 1].mean(axis=2)
        zoom = (1, 1, 1.5)[index % 3]
        top, left = rng.integers(0, 300, 2)
        crop = photo[top : top + round(192 / zoom), left : left + round(192 / zoom)]
        yield ndimage.zoom(crop, (zoom, zoom, 1)[: crop.ndim])


def gain(cases, table):
    """The mean gain in dB over the noisy crops."""
    errors = POOL.map(lambda case: case.error(table.blended(case.space.signal_power)), cases)
    return -10 * np.mean([np.log10(np.mean(error**2)) for error in errors])


def moved(passes, variables, steps):
    passes = list(passes)
    for (indices, name, (unit, low, high)), step in zip(variables, steps, strict=True):
        for index in indices:
            value = np.clip(getattr(passes[index], name) + step * unit, low, high)
            passes[index] = passes[index]._replace(**{name: round(float(value), 3)})
    return passes


def linearise(case, table, variables):
    """JᵀJ and the gradient of one case's loss, in the constants' means and in their slopes with heaviness."""
    passes = table.blended(case.space.signal_power)
    known = case.estimates(passes)
    scale = np.linalg.norm(case.error(passes, known))
    jacobian, gradient = [], []
    for variable in variables:
        unchanged = known[: variable[0][0] + 1]
        up, down = (case.error(moved(passes, [variable], [sign]), unchanged) / scale for sign in (1, -1))
        jacobian.append((up - down) / 2)
        gradient.append(np.log((up @ up) / (down @ down)) / 4)
    jacobian, both = np.array(jacobian), np.array([1, 2 * heaviness(case.space.signal_power) - 1])
    return np.kron(np.outer(both, both), jacobian @ jacobian.T), np.kron(both, gradient)


def stepped(table, variables, step):
    mean, slope = step.clip(-4, 4).reshape(2, -1)
    light, heavy = moved(table.light, variables, mean - slope), moved(table.heavy, variables, mean + slope)
    return replace(table, light=tuple(light), heavy=tuple(heavy))


def tune(cases, table, kind, rounds):
    each = range(len(table.light))
    variables = [((index,), *item) for index in each for item in FITTED[kind].items()]
    variables += [] if kind == "colour" else [(each, *item) for item in SHARED.items()]
    best = gain(cases, table)
    for _ in range(rounds):
        parts = POOL.map(linearise, cases, [table] * len(cases), [variables] * len(cases))
        curvature, gradient = map(sum, zip(*parts, strict=True))
        ridge = np.diag(np.diag(curvature) + 1e-5 * len(cases))
        steps = [
            -length * np.linalg.solve(curvature + damping * ridge, gradient)
            for damping, length in ((0.3, 1), (0.3, 2.5), (0.03, 1), (0.03, 2), (0.003, 1))
        ]
        candidates = [stepped(table, variables, step) for step in steps]
        gains = [gain(cases, candidate) for candidate in candidates]
        reached = max(gains)
        print(f"# {best:.3f} dB, then {reached:.3f} dB", flush=True)
        if reached < best + 0.001:
            break
        best, table = reached, candidates[np.argmax(gains)]
    return table


def table_name(preset, kind):
    return f"passes_stack_{preset}" if kind == "stack" else f"passes_{preset}"


def fitted_table(data, name, kind, count, rounds):
    preset, table = PRESETS[name], PassTable.named(table_name(name, kind))
    if kind == "stack":
        return tune(list(POOL.map(partial(stack_case, preset, Photos(data)), range(count))), table, kind, rounds)
    if kind != "camera":
        cases = POOL.map(partial(white_case, preset), crops(data, count, kind == "colour"), range(count))
        return tune(list(cases), table, kind, rounds)
    cases = POOL.map(partial(camera_case, preset, Photos(data), RealPairs(data)), range(count))
    cases = [case for case in cases if case.space.noise.correlated_channels]
    fitted = tune(cases, replace(table, light=table.camera, heavy=table.camera), kind, rounds)
    return replace(table, camera=fitted.blended(1.0))


def main():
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
    content = {"origin": {"script": command, "data": "train400, train_colour, train_photos and cameras/fit", "seed": 0}}
    content |= {kind: [row._asdict() for row in rows] for kind, rows in vars(table).items() if rows}
    (options.output / f"{table_name(options.preset, options.noise)}.json").write_text(
        json.dumps(content, indent=1) + "\n"
    )


if __name__ == "__main__":
    main()
