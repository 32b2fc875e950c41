"""OME-Zarr images, written by hand from the specification."""

import json
import os
from pathlib import Path

import numpy as np
import zarr

AXES = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
AXES += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
SCALES = [1.0, 1.0, 2.0, 0.5, 0.25]
PLANE = np.random.default_rng(0).integers(1, 250, (48, 64), np.uint8)


def ome_attributes(group):
    return group.attrs.get("ome", group.attrs.asdict())


def attributes_at(path):
    return ome_attributes(zarr.open_group(path, mode="r", use_consolidated=False))


def values_at(path):
    return zarr.open_array(path, mode="r")[...]


def edit_json(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def write_array(path, pixels, **options):
    """Given `data=`, zarr 3.1.0 writes a shard's chunks all at once, and they overwrite each other."""
    array = zarr.create_array(path, shape=pixels.shape, dtype=pixels.dtype, **options)
    array[...] = pixels
    return array


def write_group(path, version="0.4", **content):
    group = zarr.open_group(path, mode="a", zarr_format=3 if version == "0.5" else 2)
    group.attrs.put({"ome": content | {"version": version}} if version == "0.5" else content)
    return group


def write_pyramid(path, pixels, version="0.4", levels=2, scale=None, attributes=None, **options):
    """The pixels have the last axes of TCZYX. Each level is every other row and column of the one before."""
    axes = AXES[-pixels.ndim :]
    datasets = []
    for level in range(levels):
        sizes = np.multiply(scale or SCALES[-pixels.ndim :], [1] * (pixels.ndim - 2) + [2**level] * 2)
        datasets.append({"path": str(level), "coordinateTransformations": [{"type": "scale", "scale": sizes.tolist()}]})
    multiscale = {"axes": axes, "datasets": datasets}
    if version == "0.5":
        options["dimension_names"] = [axis["name"] for axis in axes]
    else:
        multiscale["version"] = version
        options["chunk_key_encoding"] = {"name": "v2", "separator": "/"}
    options.setdefault("chunks", (1,) * (pixels.ndim - 2) + (16, 16))
    group = write_group(path, version, multiscales=[multiscale], **(attributes or {}))
    for level in range(levels):
        reduced = pixels[..., :: 2**level, :: 2**level]
        write_array(Path(path, str(level)), reduced, zarr_format=group.metadata.zarr_format, **options)
    return group


def write_labels(image, labels, version="0.4", **options):
    """`labels` has the pixels for each name."""
    write_group(f"{image}/labels", version, labels=list(labels))
    for name, pixels in labels.items():
        write_pyramid(f"{image}/labels/{name}", pixels, version, attributes={"image-label": {}}, **options)


def write_ome_zarr(path, pixels, version, chunks=(1, 1, 6, 40, 48)):
    channels = [{"label": name, "color": "00FF00"} for name in ("DAPI", "GFP")[: pixels.shape[1]]]
    group = write_pyramid(path, pixels, version, attributes={"omero": {"channels": channels}}, chunks=chunks)
    group.create_group("labels").create_array("cells", data=np.arange(12).reshape(3, 4))


def turn_into_links(paths, folder, *, absolute=False):
    """Move each file or folder into `folder`, under a name that says nothing, and leave a link in its place."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(map(Path, list(paths))):
        target = path.rename(Path(folder, f"moved{number}"))
        path.symlink_to(target.absolute() if absolute else os.path.relpath(target, path.parent))


def files_in(store):
    return [path for path in Path(store).rglob("*") if path.is_file()]
