"""OME-Zarr images, written by hand from the specification."""

import numpy as np
import zarr

AXES = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
AXES += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
SCALES = [1.0, 1.0, 2.0, 0.5, 0.25]


def ome_attributes(group):
    return group.attrs.get("ome", group.attrs.asdict())


def write_ome_zarr(path, pixels, version, chunks=(1, 1, 6, 40, 48)):
    third = version == "0.5"
    group = zarr.open_group(path, mode="w", zarr_format=2 + third)
    options = {"dimension_names": list("tczyx")} if third else {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    for level in (0, 1):
        group.create_array(str(level), data=pixels[..., :: 1 + level, :: 1 + level], chunks=chunks, **options)
    group.create_group("labels").create_array("cells", data=np.arange(12).reshape(3, 4))
    scales = [np.multiply(SCALES, [1, 1, 1, 1 + level, 1 + level]).tolist() for level in (0, 1)]
    datasets = [
        {"path": str(n), "coordinateTransformations": [{"type": "scale", "scale": s}]} for n, s in enumerate(scales)
    ]
    content = {
        "multiscales": [{"axes": AXES, "datasets": datasets} | ({} if third else {"version": version})],
        "omero": {"channels": [{"label": name, "color": "00FF00"} for name in ("DAPI", "GFP")[: pixels.shape[1]]]},
    }
    group.attrs.put({"ome": content | {"version": version}} if third else content)
