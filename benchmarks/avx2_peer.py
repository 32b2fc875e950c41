"""VapourSynth's AVX2 BM3D on one core. It needs an environment of its own, so speed.py talks to it by pipe.

Each line in is JSON: [noisy .npy, result .npy, sigma, step, range]. Each line out is the seconds taken.
"""

import json
import sys
from time import perf_counter

import numpy as np
import vapoursynth as vs


def clip_of(image: np.ndarray) -> vs.VideoNode:
    """A clip of one frame, from the scale 0–255."""

    def fill(n: int, f: vs.VideoFrame) -> vs.VideoFrame:  # VapourSynth passes both by name.
        frame = f.copy()
        np.asarray(frame[0])[...] = image / 255
        return frame

    blank = vs.core.std.BlankClip(width=image.shape[1], height=image.shape[0], format=vs.GRAYS, length=1)
    return vs.core.std.ModifyFrame(blank, blank, fill)


def main() -> None:
    vs.core.num_threads = 1
    for line in sys.stdin:
        source, target, sigma, step, search_range = json.loads(line)
        clip = clip_of(np.load(source))
        settings = {"sigma": sigma, "block_step": step, "bm_range": search_range}
        basic = vs.core.bm3dcpu.BM3D(clip, **settings)
        final = vs.core.bm3dcpu.BM3D(clip, ref=basic, **settings)
        start = perf_counter()
        result = final.get_frame(0)
        seconds = perf_counter() - start
        np.save(target, np.asarray(result[0]) * 255)
        print(seconds, flush=True)


if __name__ == "__main__":
    main()
