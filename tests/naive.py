"""Slow, obvious versions of the kernels, in float64 NumPy. Signals and atoms are rows."""

import numpy as np

# The columns of a search window in a stack, and the distance in pixels that `locality` is stated for.
WINDOW_WIDTH = 16
LOCALITY_DISTANCE = 16


def pomp(signal, atoms, sparsity, penalties=None, bound=0.0):
    """Fig. 1 of the PK-SVD paper, which without `penalties` (steps, K) is OMP to a squared error of `bound`.

    Returns the K coefficients, and how near any decision came to a tie.
    """
    code = np.zeros(len(atoms))
    support = []
    margin = np.inf
    for step in range(sparsity):
        residual = signal - code @ atoms
        error = residual @ residual
        margin = min(margin, abs(error - bound))
        if error <= bound:
            break
        gains = (atoms @ residual) ** 2
        if penalties is not None:
            gains = gains - penalties[step]
        # Stopping is one more choice, with a gain of 0.
        second_best, best = np.sort(np.append(gains, 0))[-2:]
        margin = min(margin, best - second_best)
        if gains.max() <= 0:
            break
        support.append(gains.argmax())
        code[support] = np.linalg.lstsq(atoms[support].T, signal)[0]
    return code, margin


def ksvd_update(signals, atoms, codes):
    """One K-SVD sweep: each atom and its coefficients become the best rank-1 fit to the error without it."""
    atoms = atoms.copy()
    codes = codes.copy()
    for index in range(len(atoms)):
        users = np.flatnonzero(codes[:, index])
        if len(users) == 0:
            continue
        error = signals[users] - codes[users] @ atoms + np.outer(codes[users, index], atoms[index])
        left, singular_values, right = np.linalg.svd(error, full_matrices=False)
        atoms[index] = right[0]
        codes[users, index] = left[:, 0] * singular_values[0]
    return atoms, codes


def solve_eq_10(noisy, side, estimates, weights, noisy_weight):
    """Least squares on the objective itself. `estimates` and `weights` are keyed by a patch's corner."""
    # selectors[y, x] is the row that picks that pixel from the flattened image.
    selectors = np.eye(noisy.size).reshape(*noisy.shape, -1)
    system = [np.sqrt(noisy_weight) * np.eye(noisy.size)]
    target = [np.sqrt(noisy_weight) * noisy.ravel()]
    for (y, x), estimate in estimates.items():
        extraction = selectors[y : y + side, x : x + side].reshape(side * side, -1)
        system.append(np.sqrt(weights[y, x]) * extraction)
        target.append(np.sqrt(weights[y, x]) * estimate)
    solution = np.linalg.lstsq(np.vstack(system), np.concatenate(target))[0]
    return solution.reshape(noisy.shape)


def _patch(image, corner, shape):
    return image[tuple(slice(start, start + size) for start, size in zip(corner, shape, strict=True))]


def _search_window(start, extent, settings):
    """Along one axis, the corners that are searched for the patch at `start`. At a border the window is moved in."""
    corners = extent - settings.side + 1
    count = min(settings.window, corners)
    first = np.clip(start - settings.window // 2, 0, corners - count)
    return first + np.arange(count)


def nearest_patches(guide, y, x, settings):
    """Block matching in an (H, W) image. Returns the window's corners, the best match first, and their distances."""
    shape = (settings.side, settings.side)
    reference = _patch(guide, (y, x), shape)

    def distance(corner):
        offset = np.hypot(corner[0] - y, corner[1] - x)
        if offset == 0:
            return 0.0
        difference = _patch(guide, corner, shape) - reference
        return (1 + np.sum(difference**2)) * (1 + settings.locality * offset / LOCALITY_DISTANCE)

    rows = _search_window(y, guide.shape[0], settings)
    columns = _search_window(x, guide.shape[1], settings)
    corners = [(row, column) for row in rows for column in columns]
    ranked = sorted(corners, key=distance)
    return ranked, [distance(corner) for corner in ranked]


def along_a_route(guide, reference, shape, last, route, factors, heights):
    """Predictive search through the planes of a stack: each window lies around the best match in an earlier one.

    A row of `route` is a plane, the number of that earlier window, and the drift (y, x) from it. `last` is the largest
    corner (y, x). Returns each corner's distance, and the least ratio of a window's second distance to its best.
    """
    reference_patch = _patch(guide, reference, shape).astype(float)
    distances = {}
    best_matches = []
    margin = np.inf
    for (plane, earlier, *drift), factor, height in zip(route.tolist(), factors, heights, strict=True):
        centre = reference[1:]
        if best_matches:
            centre = np.clip(np.add(best_matches[earlier][1:], drift), 0, last)
        size = np.array([height, WINDOW_WIDTH])
        top, left = np.clip(centre - size // 2, 0, last + 1 - size).tolist()
        corners = [(plane, top + y, left + x) for y, x in np.ndindex(height, WINDOW_WIDTH)]
        for corner in corners:
            difference = _patch(guide, corner, shape).astype(float) - reference_patch
            distances[corner] = factor * (1 + np.sum(difference**2))
        best, second_best = sorted(corners, key=distances.get)[:2]
        best_matches.append(best)
        margin = min(margin, distances[second_best] / distances[best])
    return distances, margin


def refine(noisy, estimate, settings, rows, columns, groups):
    """One pass of non-local filtering over (C, H, W) images. `groups` gives each reference's matched corners."""
    shape = (settings.side, settings.side)
    taper = 1 - (1 - settings.edge) * np.linspace(-1, 1, settings.side) ** 2
    window = np.outer(taper, taper)
    sums = np.zeros_like(noisy)
    weights = np.zeros_like(noisy)
    for y in rows:
        for x in columns:
            corners = groups[y, x]
            for channel, (patches, patch_weights) in enumerate(_filter_group(noisy, estimate, corners, settings)):
                for corner, patch, weight in zip(corners, patches, patch_weights, strict=True):
                    _patch(sums[channel], corner, shape)[:] += weight * window * patch.reshape(shape)
                    _patch(weights[channel], corner, shape)[:] += weight * window
    return estimate + settings.relaxation * (sums / weights - estimate)


def _filter_group(noisy, estimate, corners, settings):
    """For each channel, the filtered patches (k, side²) and their k aggregation weights."""

    def gather(image):
        return np.array([_patch(image, corner, (settings.side, settings.side)).ravel() for corner in corners])

    grams = []
    filtered = []
    for channel in range(len(noisy)):
        removed = noisy[channel] - estimate[channel]
        pilot = gather(estimate[channel] + settings.pilot_share * removed)
        data = gather(estimate[channel] + settings.data_share * removed)

        centred = pilot - pilot.mean(axis=0)
        gram = centred @ centred.T
        log_threshold = settings.log_threshold
        if channel > 0:
            gram = gram + settings.borrow * grams[0]
            log_threshold += settings.log_chroma
        grams.append(gram)

        largest_noise_eigenvalue = (settings.group**0.5 + settings.side) ** 2
        removed_variance = np.mean(gather(removed) ** 2).clip(0.3, 3)
        contrast = 1 + min(np.trace(gram) / pilot.size, 100)
        threshold = np.exp(log_threshold) * largest_noise_eigenvalue
        threshold *= removed_variance**settings.residual_power
        threshold *= contrast**settings.contrast_power

        theta = _combination_matrix(gram / threshold, settings)
        noise_kept = np.sum(theta**2, axis=1)
        weights = (np.exp(settings.log_weight_floor) + noise_kept) ** -2
        filtered.append((theta @ data, weights))
    return filtered


def _combination_matrix(c, settings):
    """Θ = I − β₁B − β₂B² − β₃B³ with B = (I + C)⁻¹, plus the term that keeps the mean patch."""
    identity = np.eye(settings.group)
    b = np.linalg.inv(identity + c)
    quadratic = 1 - settings.linear - settings.cubic
    return identity - settings.linear * b - quadratic * b @ b - settings.cubic * b @ b @ b + 1 / settings.group


class Layers:
    """The layers of a network, on images (1, height, width, channels)."""

    def __init__(self, weights):
        self._weights = {name: values.astype(float) for name, values in weights.items()}

    def convolve(self, name, images, outputs=None, *, rectify=False, onto=None):
        """A convolution with zero padding, then a ReLU if `rectify`, and then the skip connection `onto`."""
        _, height, width, inputs = images.shape
        taps = self._weights[name]
        side = round(len(taps) ** 0.5)
        border = (side // 2, side // 2)
        padded = np.pad(images, [(0, 0), border, border, (0, 0)])
        result = self._weights[f"{name}_bias"]
        for (y, x), tap in zip(np.ndindex(side, side), taps, strict=True):
            result = result + padded[:, y : y + height, x : x + width] @ tap[:inputs]
        if rectify:
            result = result.clip(0)
        if onto is not None:
            result = result + onto
        return result

    # A 1×1 convolution.
    mix = convolve

    def shrink(self, name, images, outputs):
        """A 2×2 convolution with a stride of 2."""
        phases = [images[:, y::2, x::2] for y, x in np.ndindex(2, 2)]
        return self.mix(name, np.concatenate(phases, axis=3))

    def enlarge(self, name, images, onto):
        """A 1×1 convolution and a pixel shuffle, added to `onto`."""
        result = onto.copy()
        phases = np.split(self.mix(name, images), 4, axis=3)
        for (y, x), phase in zip(np.ndindex(2, 2), phases, strict=True):
            result[:, y::2, x::2] += phase
        return result

    def pool(self, name, images):
        """Global average pooling through a small perceptron, added to every pixel."""
        means = self.mix(f"{name}a", images, rectify=True).mean(axis=(1, 2), keepdims=True)
        hidden = self.mix(f"{name}b", means, rectify=True)
        return images + self.mix(f"{name}c", hidden)

    def attend(self, inputs, outputs):
        """Attention pooling: two means of all the channels, weighted by the softmax of each of the last two outputs."""
        features = np.concatenate([inputs, outputs], axis=3)[0]
        means = []
        for channel in (-2, -1):
            weights = np.exp(outputs[0, ..., channel].astype(float))
            means.append(np.tensordot(weights / weights.sum(), features))
        return np.concatenate(means)[None, None, None]
