"""OME-NGFF's attributes, as plain dictionaries."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pksvd_cli.volume.casting import scale_to
from pksvd_cli.volume.volume import Spacing

AXIS_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
_TRANSFORMATIONS = "coordinateTransformations"
# What places and shows the pixels. None keeps the whole value, and a dictionary only these keys of it or its items.
_STRUCTURE: dict[str, Any] = {
    "_ARRAY_DIMENSIONS": None,
    "bioformats2raw.layout": None,
    "image-label": dict.fromkeys(("version", "colors", "source")),
    "labels": None,
    "multiscales": dict.fromkeys(("version", "axes", "datasets", _TRANSFORMATIONS)),
    "omero": {
        "version": None,
        "rdefs": None,
        "channels": dict.fromkeys(("active", "coefficient", "color", "family", "inverted", "window")),
    },
    "plate": dict.fromkeys(("version", "rows", "columns", "wells", "field_count")) | {"acquisitions": {"id": None}},
    "series": None,
    "version": None,
    "well": {"version": None, "images": dict.fromkeys(("path", "acquisition"))},
}


def ome(attributes: dict[str, Any]) -> Any:
    """Version 0.5 keeps under one key what 0.4 keeps at the top."""
    return attributes.get("ome", attributes)


def multiscale_of(attributes: dict[str, Any]) -> Any:
    """The pyramid that viewers show, or None if the group is no image."""
    return next(iter(ome(attributes).get("multiscales") or ()), None)


def axis_names(multiscale: dict[str, Any]) -> list[str]:
    """Version 0.3 has bare names, and earlier ones always have five axes."""
    by_type = {"time": "t", "channel": "c"}
    names = [
        axis if isinstance(axis, str) else by_type.get(axis.get("type"), axis["name"])
        for axis in multiscale.get("axes", "tczyx")
    ]
    return [name.lower() for name in names]


def channel_names(attributes: dict[str, Any]) -> tuple[str, ...]:
    """None unless every channel has one."""
    names = tuple(str(channel.get("label", "")) for channel in _channels(attributes))
    return names if all(names) else ()


def spacing_of(multiscale: dict[str, Any]) -> Spacing:
    """That of the finest level. A scale of 1 with no unit is what writers put where they know none."""
    names = axis_names(multiscale)
    own = transformation(multiscale["datasets"][0], "scale") or [1.0] * len(names)
    shared = transformation(multiscale, "scale") or [1.0] * len(names)
    spacing = {}
    for name, axis, first, second in zip(names, multiscale.get("axes", names), own, shared, strict=False):
        size = float(first * second)
        unit = (axis.get("unit") or "") if isinstance(axis, dict) else ""
        if name in ("t", "z", "y", "x") and 0 < size < np.inf and (unit or size != 1):
            spacing[name.upper()] = (size, unit)
    return spacing


def transformation(owner: dict[str, Any], kind: str) -> list[float] | None:
    """The "scale" or the "translation" of a level, or of a whole pyramid."""
    return next((each.get(kind) for each in owner.get(_TRANSFORMATIONS) or () if each.get("type") == kind), None)


def move(dataset: dict[str, Any], distances: Sequence[float]) -> None:
    """Add to the translation of a level that has a scale."""
    moved = np.add(distances, transformation(dataset, "translation") or 0.0).tolist()
    others = [each for each in dataset[_TRANSFORMATIONS] if each.get("type") != "translation"]
    dataset[_TRANSFORMATIONS] = [*others, {"type": "translation", "translation": moved}]


def convert_windows(attributes: dict[str, Any], source: np.dtype, dtype: np.dtype) -> None:
    """Make each channel's display range follow its values into another type."""
    for channel in _channels(attributes):
        window = channel.get("window") or {}
        for key in ("min", "max", "start", "end"):
            if isinstance(window.get(key), int | float):
                window[key] *= scale_to(dtype, source)
                if dtype.kind != "f":
                    window[key] = min(max(window[key], np.iinfo(dtype).min), np.iinfo(dtype).max)


def without_descriptions(attributes: dict[str, Any]) -> dict[str, Any]:
    """Only what the images need to look and measure the same."""
    return dict(_pruned(attributes, _STRUCTURE | {"ome": _STRUCTURE}))


def _pruned(value: Any, wanted: dict[str, Any] | None) -> Any:
    if wanted is None:
        return value
    if isinstance(value, list):
        return [_pruned(item, wanted) for item in value]
    if isinstance(value, dict):
        return {key: _pruned(item, wanted[key]) for key, item in value.items() if key in wanted}
    return None


def _channels(attributes: dict[str, Any]) -> list[Any]:
    return (ome(attributes).get("omero") or {}).get("channels") or []
