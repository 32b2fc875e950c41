"""VapourSynth's AVX2 BM3D on one core. It needs an environment of its own, so speed.py talks to it by pipe.

Each line in is JSON: [noisy .npy, result .npy, sigma, step, range]. Each line out is the seconds taken.
"""

import json
import sys
from time import perf_counter

import numpy as np
import vapoursynth as vs


def clip_of(image):
    def fill(n, f):
        frame = f.copy()
        np.asarray(frame[0])[...] = image / 255
        return frame

    blank = vs.core.std.BlankClip(width=image.shape[1], height=image.shape[0], format=vs.GRAYS, length=1)
    return vs.core.std.ModifyFrame(blank, blank, fill)


vs.core.num_threads = 1
for line in sys.stdin:
    source, target, sigma, step, reach = json.loads(line)
    clip, settings = clip_of(np.load(source)), {"sigma": sigma, "block_step": step, "bm_range": reach}
    both_stages = vs.core.bm3dcpu.BM3D(clip, ref=vs.core.bm3dcpu.BM3D(clip, **settings), **settings)
    start = perf_counter()
    result = both_stages.get_frame(0)
    seconds = perf_counter() - start
    np.save(target, np.asarray(result[0]) * 255)
    print(seconds, flush=True)
