"""A noise model in plain words."""

from pksvd_cli.noise.model import ChannelNoise, Doubt, Evidence, NoiseModel

# A gain is stated with its error from this share of it on, and only as a rough figure from the second.
_NOTABLE_ERROR = 0.075
_ROUGH_ERROR = 0.25
_SOURCES = {
    Evidence.REGION: "It was measured in the region that was marked as empty.",
    Evidence.PLANES: "It was measured from how the planes differ.",
    Evidence.BOUND: "It was measured where the image is quietest, and may be stronger elsewhere.",
}


def describe_model(model: NoiseModel) -> list[str]:
    """A sentence or two for each line."""
    if model.sigma == 0:
        return ["No noise could be told from the picture." if model.doubts else "No noise found."]
    if len(set(model.channels)) == 1:
        lines = [f"Noise: {describe_channel(model.channels[0])}."]
    else:
        lines = [f"Noise: σ = {model.sigma:.3g} over all channels."]
        lines += [f"Channel {index}: {describe_channel(each)}." for index, each in enumerate(model.channels, 1)]
    if model.evidence in _SOURCES:
        lines.append(_SOURCES[model.evidence])
    least, most = model.places.extent
    spread = (most / least) ** 0.5
    if spread >= 1.15:
        lines.append(f"It is uneven: up to {spread:.1f} times as strong in some places as in others.")
    if model.bands is not None:
        for line, offsets in (("row", model.bands.rows), ("column", model.bands.columns)):
            if offsets.std():
                lines.append(f"There is banding: each {line} is offset by about {offsets.std():.3g}.")
    if model.graphics_share >= 0.005:
        lines.append(f"{model.graphics_share:.0%} of the image is text, labels or padding, and stays as it is.")
    if model.mosaic:
        lines.append(f"The image is a sensor's mosaic of colours, in the {model.mosaic.name} pattern.")
    if model.fixed_pattern:
        lines.append(model.fixed_pattern.describe())
    if model.dark_outliers:
        lines.append("It has a tail of single dark pixels.")
    if model.correlated_channels:
        lines.append("The colours share it, as they do in a developed photo.")
    return [*lines, _describe_spectrum(model)]


def _describe_spectrum(model: NoiseModel) -> str:
    if model.is_white and Doubt.GRAIN in model.doubts:
        return "That is only its finest part. A coarser grain lies over it, and may be noise too."
    if model.is_white:
        return "It is white: neighbouring pixels are independent."
    # Adding 0 takes the sign off −0.
    across, down = (round(each, 2) + 0 for each in model.neighbour_correlation())
    correlation = f"neighbours correlate by {across:.2f} across and {down:.2f} down"
    if model.full_spectra is not None:
        return f"It has a pattern, such as streaks or a ripple: {correlation}."
    if max(abs(across), abs(down)) >= 0.05:
        return f"It is not white: {correlation}."
    return "It is nearly white: neighbouring pixels hardly correlate."


def describe_channel(noise: ChannelNoise) -> str:
    text = f"σ = {noise.sigma:.3g}"
    if noise.gain is not None:
        text += _describe_shot_noise(noise, noise.gain)
    elif not noise.is_constant:
        knots = sorted(zip(noise.variance, noise.brightness, strict=True), key=lambda knot: knot[0])
        quietest, noisiest = (f"{variance**0.5:.3g} at value {value:.3g}" for variance, value in (knots[0], knots[-1]))
        text += f", varying with brightness from {quietest} to {noisiest}"
    if noise.clipping_limits:
        text += "; clipped at " + " and ".join(f"{limit:g}" for limit in noise.clipping_limits)
    return text


def _describe_shot_noise(noise: ChannelNoise, gain: float) -> str:
    error = noise.gain_error or 0
    if error > _ROUGH_ERROR * gain:
        return f", growing with brightness over too narrow a range to tell the gain ({gain:.2g} ± {error:.2g})"
    stated = f"{gain:.3g} ± {error:.2g}" if error > _NOTABLE_ERROR * gain else f"{gain:.3g}"
    intercept = f"{noise.intercept:+.3g}"
    sign = "+" if intercept[0] == "+" else "−"
    text = f", growing with brightness as shot noise with a gain of {stated}"
    text += f": variance = {gain:.3g} × value {sign} {intercept[1:]}"
    if noise.offset is not None:
        text += f" (offset {noise.offset:.4g}, read noise {noise.read_noise:.3g})"
    return text
