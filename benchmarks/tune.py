"""Fit the constants of a preset's passes on train400 and train_colour, and print its rows for presets.py.

The loss is the mean log squared error over crops at several σ. It is a least-squares problem, so each round is
one damped Gauss-Newton step, with central differences for the Jacobian. Grey crops fit the main constants, colour
crops the two that only further channels use, and simulated camera noise the rows for cameras.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from common import parser, read_set, run
from scipy import ndimage
from simulated_noise import camera_pair

from pksvd_cli.denoising.presets import PRESETS, heaviness
from pksvd_cli.denoising.refine import refine
from pksvd_cli.denoising.sampling import sample_patches
from pksvd_cli.denoising.space import WorkingSpace
from pksvd_cli.noise.estimate import measure_noise
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.noise.synthetic import add_noise
from pksvd_cli.sparse.arrays import padded
from pksvd_cli.sparse.patches import canvas
from pksvd_cli.threads import Workers, available_cores

# Each constant's step for the differences, and its bounds.
PER_PASS = {
    "guide": (0.07, 0, 1),
    "pilot": (0.03, 0, 1),
    "data": (0.05, -0.2, 1.2),
    "log_threshold": (0.15, -7, 1),
    "residual_power": (0.3, -3, 2),
    "contrast_power": (0.07, -0.5, 1.5),
    "linear": (0.2, -3, 4),
    "stride": (0.05, 0.3, 1.6),
}
SHARED = {
    "cubic": (0.5, -10, 0),
    "log_weight_floor": (0.7, -6, 2),
    "edge": (0.1, 0.2, 1),
    "locality": (0.07, 0.08, 1),
}
COLOUR = {"log_chroma": (0.15, -3, 3), "borrow": (0.01, 0.004, 0.4)}
FITTED = {"grey": PER_PASS, "colour": COLOUR, "camera": PER_PASS | COLOUR}
SIGMAS = (15, 25, 50, 5, 25, 12, 80)
# Measured noise is never exact, so the constants must tolerate a σ that is a little off.
MISJUDGED = (1, 1, 1.08, 1, 0.94)
POOL = ThreadPoolExecutor(available_cores())


class Case:
    """A crop of a noisy image in its working space, with the dictionary's estimate of it."""

    def __init__(self, noisy, clean, sigma=None, crop=np.s_[:]):
        stack = np.atleast_3d(noisy)[None]
        noise = NoiseModel((ChannelNoise(sigma),) * stack.shape[3]) if sigma else measure_noise(stack)
        self.space = WorkingSpace(noise, sample_patches(stack, None, 8, 4000, np.random.default_rng(0)))
        self.width, self.heaviness = clean[crop].shape[1], heaviness(self.space.signal_power)
        self.is_processed = noise.is_processed
        first = run(noisy.astype(np.float32), sigma, preset="unrefined", threads=1)
        self.clean, self.noisy, self.first = (self.enter(image[crop]) for image in (clean, noisy, first))
        self.variance = self.space.local_variance(self.noisy[0, :, : self.width], (0, 0))

    def enter(self, image):
        planes = zip(self.space.stabilisers, np.moveaxis(np.atleast_3d(image), -1, 0), strict=True)
        stable = np.stack([stabiliser.forward(plane) for stabiliser, plane in planes])
        out = canvas(*stable.shape)
        self.space.enter(stable, out[..., : self.width], Workers(1))
        return out

    def estimates(self, passes, known=()):
        """The estimate before and after each pass, continuing from those already `known`."""
        estimates = list(known) or [self.first]
        for settings in passes[len(estimates) - 1 :]:
            estimates.append(padded(estimates[-1], *self.first.shape))
            arguments = self.width, settings, self.space.guide_weights, Workers(1), (0, 0), self.variance
            refine(self.noisy, estimates[-1], *arguments)
        return estimates

    def error(self, passes, known=()):
        error = (self.estimates(passes, known)[-1] - self.clean)[..., : self.width]
        return self.space.leave(error, Workers(1)).ravel()


def white_case(clean, index):
    sigma = SIGMAS[index % len(SIGMAS)]
    return Case(add_noise(clean, sigma, index), clean, sigma * MISJUDGED[index % len(MISJUDGED)])


def camera_case(photo, seed):
    return Case(*camera_pair(photo, 100 + seed, 288), crop=np.s_[72:216, 72:216])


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


def gain(cases, preset):
    """The mean gain in dB over the noisy crops."""
    errors = POOL.map(lambda case: case.error(preset.passes(case.heaviness)), cases)
    return -10 * np.mean([np.log10(np.mean(error**2)) for error in errors])


def moved(passes, variables, steps):
    passes = list(passes)
    for (indices, name, (unit, low, high)), step in zip(variables, steps, strict=True):
        for index in indices:
            value = np.clip(getattr(passes[index], name) + step * unit, low, high)
            passes[index] = passes[index]._replace(**{name: round(float(value), 3)})
    return passes


def linearise(case, preset, variables):
    """JᵀJ and the gradient of one case's loss, in the constants' means and in their slopes with heaviness."""
    passes = preset.passes(case.heaviness)
    known = case.estimates(passes)
    scale = np.linalg.norm(case.error(passes, known))
    jacobian, gradient = [], []
    for variable in variables:
        unchanged = known[: variable[0][0] + 1]
        up, down = (case.error(moved(passes, [variable], [sign]), unchanged) / scale for sign in (1, -1))
        jacobian.append((up - down) / 2)
        gradient.append(np.log((up @ up) / (down @ down)) / 4)
    jacobian, both = np.array(jacobian), np.array([1, 2 * case.heaviness - 1])
    return np.kron(np.outer(both, both), jacobian @ jacobian.T), np.kron(both, gradient)


def stepped(preset, variables, step):
    mean, slope = step.clip(-4, 4).reshape(2, -1)
    light, heavy = moved(preset.light, variables, mean - slope), moved(preset.heavy, variables, mean + slope)
    return replace(preset, light=light, heavy=heavy)


def tune(cases, preset, kind, rounds):
    each = range(len(preset.light))
    variables = [((index,), *item) for index in each for item in FITTED[kind].items()]
    variables += [] if kind == "colour" else [(each, *item) for item in SHARED.items()]
    best = gain(cases, preset)
    for _ in range(rounds):
        parts = POOL.map(linearise, cases, [preset] * len(cases), [variables] * len(cases))
        curvature, gradient = map(sum, zip(*parts, strict=True))
        ridge = np.diag(np.diag(curvature) + 1e-5 * len(cases))
        steps = [
            -length * np.linalg.solve(curvature + damping * ridge, gradient)
            for damping, length in ((0.3, 1), (0.3, 2.5), (0.03, 1), (0.03, 2), (0.003, 1))
        ]
        candidates = [stepped(preset, variables, step) for step in steps]
        gains = [gain(cases, candidate) for candidate in candidates]
        reached = max(gains)
        print(f"# {best:.3f} dB, then {reached:.3f} dB", flush=True)
        if reached < best + 0.001:
            break
        best, preset = reached, candidates[np.argmax(gains)]
    return preset


def fitted_tables(data, preset, kind, count, rounds):
    PRESETS["unrefined"] = replace(preset, light=(), heavy=(), camera=())
    if kind != "camera":
        cases = list(POOL.map(white_case, crops(data, count, kind == "colour"), range(count)))
        preset = tune(cases, preset, kind, rounds)
        return preset.light, preset.heavy
    photos = read_set(data / "train_colour")
    cases = POOL.map(camera_case, [photos[seed % len(photos)] for seed in range(count)], range(count))
    cases = [case for case in cases if case.is_processed]
    for case in cases:
        case.heaviness = 0.5  # One table, so no slopes.
    return [tune(cases, replace(preset, light=preset.camera, heavy=preset.camera), kind, rounds).light]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("preset", choices=[name for name, preset in PRESETS.items() if preset.light])
    arguments.add_argument("--noise", choices=FITTED, default="grey")
    arguments.add_argument("--crops", type=int, default=42)
    arguments.add_argument("--rounds", type=int, default=4)
    options = arguments.parse_args()
    for passes in fitted_tables(options.data, PRESETS[options.preset], options.noise, options.crops, options.rounds):
        print(*(f"    Pass{tuple(settings)}," for settings in passes), sep="\n", end="\n\n")


if __name__ == "__main__":
    main()
