"""Fit the constants of a preset's passes on train400 and train_colour, and print its rows for presets.py.

The loss is the mean log squared error over crops at several σ. It is a least-squares problem, so each round is
one damped Gauss-Newton step, with central differences for the Jacobian. Grey crops fit the main constants, and
`--colour` fits the two that only further channels use.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from common import parser, read_set, run
from scipy import ndimage

from pksvd_cli.denoising.presets import PRESETS, heaviness
from pksvd_cli.denoising.refine import refine
from pksvd_cli.denoising.sampling import sample_patches
from pksvd_cli.denoising.space import WorkingSpace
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
    "contrast_power": (0.07, -0.5, 1),
    "linear": (0.2, -3, 4),
    "stride": (0.05, 0.3, 1.6),
}
SHARED = {
    "cubic": (0.5, -10, 0),
    "log_weight_floor": (0.7, -6, 1),
    "edge": (0.1, 0.2, 1),
    "locality": (0.07, 0.08, 1),
}
COLOUR = {"log_chroma": (0.15, -3, 3), "borrow": (0.004, 0.004, 0.3)}
SIGMAS = (15, 25, 50, 5, 25, 12, 80)
# Measured noise is never exact, so the constants must tolerate a σ that is a little off.
MISJUDGED = (1, 1, 1.08, 1, 0.94)
POOL = ThreadPoolExecutor(available_cores())


class Case:
    """A noisy crop in its working space, with the dictionary's estimate of it."""

    def __init__(self, clean, index):
        sigma = SIGMAS[index % len(SIGMAS)]
        noisy, assumed = add_noise(clean, sigma, index), sigma * MISJUDGED[index % len(MISJUDGED)]
        stack = np.atleast_3d(noisy)[None]
        noise = NoiseModel((ChannelNoise(assumed),) * stack.shape[3])
        self.space = WorkingSpace(noise, sample_patches(stack, None, 8, 4000, np.random.default_rng(0)))
        self.width, self.heaviness = clean.shape[1], heaviness(self.space.signal_power)
        first = run(noisy, assumed, preset="unrefined", threads=1)
        self.clean, self.noisy, self.first = map(self.enter, (clean, noisy, first))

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
            refine(self.noisy, estimates[-1], self.width, settings, self.space.guide_weights, Workers(1))
        return estimates

    def error(self, passes, known=()):
        return (self.estimates(passes, known)[-1] - self.clean)[..., : self.width].ravel()


def crops(data, count, colour):
    """Dense web pictures, sharp photos, and photos enlarged to the softness of a modern sensor."""
    rng = np.random.default_rng(0)
    grey, photos = read_set(data / "train400"), read_set(data / "train_colour")
    for index in range(count):
        if index % 3 == 0 and not colour:
            yield grey[rng.integers(len(grey))]
            continue
        photo = (
            photos[index * 5 % len(photos)]
            if colour
            else photos[index // 3 * 2 % 12 + index % 3 - 1].mean(axis=2)
        )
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


def tune(cases, preset, colour, rounds):
    each = range(len(preset.light))
    variables = [((index,), *item) for index in each for item in (COLOUR if colour else PER_PASS).items()]
    variables += [] if colour else [(each, *item) for item in SHARED.items()]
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


def prepare(data, preset, count, colour):
    PRESETS["unrefined"] = replace(preset, light=(), heavy=())
    return list(POOL.map(Case, crops(data, count, colour), range(count)))


def print_rows(preset):
    for passes in (preset.light, preset.heavy):
        print(*(f"    Pass{tuple(settings)}," for settings in passes), sep="\n", end="\n\n", flush=True)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("preset", choices=[name for name, preset in PRESETS.items() if preset.light])
    arguments.add_argument("--colour", action="store_true")
    arguments.add_argument("--crops", type=int, default=42)
    arguments.add_argument("--rounds", type=int, default=5)
    options = arguments.parse_args()
    preset = PRESETS[options.preset]
    cases = prepare(options.data, preset, options.crops, options.colour)
    print_rows(tune(cases, preset, options.colour, options.rounds))


if __name__ == "__main__":
    main()
