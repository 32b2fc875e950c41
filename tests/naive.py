"""Slow, obvious versions of the kernels, in float64 NumPy."""

import numpy as np


def pomp(signal, atoms, sparsity, penalties=None, bound=0.0):
    """Fig. 1 of the PK-SVD paper. Returns the coefficients, and how near any decision came to a tie."""
    code, support, margin = np.zeros(len(atoms)), [], np.inf
    for turn in range(sparsity):
        residual = signal - code @ atoms
        margin = min(margin, abs(residual @ residual - bound))
        if residual @ residual <= bound:
            break
        gains = (atoms @ residual) ** 2 - (0 if penalties is None else penalties[turn])
        second, first = np.sort(np.r_[gains, 0])[-2:]
        margin = min(margin, first - second)
        if gains.max() <= 0:
            break
        support.append(gains.argmax())
        code[support] = np.linalg.lstsq(atoms[support].T, signal)[0]
    return code, margin


def ksvd_update(signals, atoms, codes):
    atoms, codes = atoms.copy(), codes.copy()
    for index in range(len(atoms)):
        users = np.flatnonzero(codes[:, index])
        if len(users):
            error = signals[users] - codes[users] @ atoms + np.outer(codes[users, index], atoms[index])
            left, values, right = np.linalg.svd(error, full_matrices=False)
            atoms[index], codes[users, index] = right[0], left[:, 0] * values[0]
    return atoms, codes


def solve_eq_10(noisy, side, estimates, weights, noisy_weight):
    """Least squares on the objective itself. `estimates` and `weights` are keyed by a patch's corner."""
    pixels = np.eye(noisy.size).reshape(*noisy.shape, -1)
    system, target = [np.sqrt(noisy_weight) * np.eye(noisy.size)], [np.sqrt(noisy_weight) * noisy.ravel()]
    for (y, x), estimate in estimates.items():
        system.append(np.sqrt(weights[y, x]) * pixels[y : y + side, x : x + side].reshape(side * side, -1))
        target.append(np.sqrt(weights[y, x]) * estimate)
    return np.linalg.lstsq(np.vstack(system), np.concatenate(target))[0].reshape(noisy.shape)


def nearest_patches(guide, y, x, settings):
    side, corners = settings.side, []
    for here, extent in zip((y, x), guide.shape, strict=True):
        count = min(settings.window, extent - side + 1)
        corners.append(np.arange(count) + np.clip(here - settings.window // 2, 0, extent - side + 1 - count))

    def distance(corner):
        difference = guide[corner[0] :, corner[1] :][:side, :side] - guide[y:, x:][:side, :side]
        apart = np.hypot(corner[0] - y, corner[1] - x)
        return (1 + np.sum(difference**2)) * (1 + settings.locality * apart / 16) * (apart > 0)

    ranked = sorted(((row, column) for row in corners[0] for column in corners[1]), key=distance)
    return ranked, [distance(corner) for corner in ranked]


def along_a_route(guide, reference, shape, last, route, factors, heights):
    """The distance of each corner in windows 16 wide, and the least lead of a window's best match over its second."""

    def patch(corner):
        return guide[tuple(slice(at, at + size) for at, size in zip(corner, shape, strict=True))].astype(float)

    distances, best, margin = {}, [], np.inf
    for (plane, earlier, *step), factor, height in zip(route.tolist(), factors, heights, strict=True):
        middle, size = np.clip(np.add(best[earlier][1:], step), 0, last) if best else reference[1:], np.r_[height, 16]
        top, left = np.clip(middle - size // 2, 0, last + 1 - size).tolist()
        corners = [(plane, top + y, left + x) for y, x in np.ndindex(height, 16)]
        distances |= {each: factor * (1 + np.sum((patch(each) - patch(reference)) ** 2)) for each in corners}
        first, second = sorted(corners, key=distances.get)[:2]
        best.append(first)
        margin = min(margin, distances[second] / distances[first])
    return distances, margin


def refine(noisy, estimate, settings, rows, columns, groups):
    """One pass over (C, H, W) images. `groups` gives the corners that were matched to each reference."""
    side, size = settings.side, settings.group
    taper = 1 - (1 - settings.edge) * np.linspace(-1, 1, side) ** 2
    window = np.outer(taper, taper)
    sums, weights = np.zeros_like(noisy), np.zeros_like(noisy)
    for corners in (groups[y, x] for y in rows for x in columns):
        grams = []
        for channel, (x, y) in enumerate(zip(estimate, noisy, strict=True)):
            pilot, data, removed = (
                np.array([image[r : r + side, c : c + side].ravel() for r, c in corners])
                for image in (x + settings.pilot_share * (y - x), x + settings.data_share * (y - x), y - x)
            )
            centred = pilot - pilot.mean(axis=0)
            gram = centred @ centred.T + (settings.borrow * grams[0] if channel else 0)
            grams.append(gram)
            threshold = np.exp(settings.log_threshold + bool(channel) * settings.log_chroma)
            threshold *= (size**0.5 + side) ** 2 * np.mean(removed**2).clip(0.3, 3) ** settings.residual_power
            threshold *= (1 + min(np.trace(gram) / pilot.size, 100)) ** settings.contrast_power
            b = np.linalg.inv(np.eye(size) + gram / threshold)
            quadratic = 1 - settings.linear - settings.cubic
            mix = np.eye(size) - settings.linear * b - quadratic * b @ b - settings.cubic * b @ b @ b + 1 / size
            trust = (np.exp(settings.log_weight_floor) + np.sum(mix**2, axis=1)) ** -2
            for (r, c), patch, weight in zip(corners, mix @ data, trust, strict=True):
                sums[channel, r : r + side, c : c + side] += weight * window * patch.reshape(side, side)
                weights[channel, r : r + side, c : c + side] += weight * window
    return estimate + settings.relaxation * (sums / weights - estimate)


class Layers:
    """The layers of a network, on images (1, height, width, channels)."""

    def __init__(self, weights):
        self._weights = {name: values.astype(float) for name, values in weights.items()}

    def convolve(self, name, images, outputs=None, *, rectify=False, onto=None):
        (_, height, width, inputs), taps = images.shape, self._weights[name]
        side = round(len(taps) ** 0.5)
        framed = np.pad(images, [(0, 0), (side // 2,) * 2, (side // 2,) * 2, (0, 0)])
        shifted = [framed[:, y : y + height, x : x + width] for y, x in np.ndindex(side, side)]
        sums = sum(each @ tap[:inputs] for each, tap in zip(shifted, taps, strict=True)) + self._weights[f"{name}_bias"]
        return (sums.clip(0) if rectify else sums) + (0 if onto is None else onto)

    mix = convolve

    def shrink(self, name, images, outputs):
        return self.mix(name, np.concatenate([images[:, y::2, x::2] for y, x in np.ndindex(2, 2)], axis=3))

    def enlarge(self, name, images, onto):
        out = onto.copy()
        for (y, x), quarter in zip(np.ndindex(2, 2), np.split(self.mix(name, images), 4, axis=3), strict=True):
            out[:, y::2, x::2] += quarter
        return out

    def pool(self, name, images):
        means = self.mix(f"{name}a", images, rectify=True).mean(axis=(1, 2), keepdims=True)
        return images + self.mix(f"{name}c", self.mix(f"{name}b", means, rectify=True))

    def attend(self, inputs, outputs):
        both = np.concatenate([inputs, outputs], axis=3)[0]
        weights = [np.exp(outputs[0, ..., channel].astype(float)) for channel in (-2, -1)]
        return np.concatenate([np.tensordot(each / each.sum(), both) for each in weights])[None, None, None]
