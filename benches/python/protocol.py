"""What the workers share. src/worker.rs gives the protocol."""

import os
import sys
import time
from pathlib import Path

import numpy

THREADS = int(os.environ["RAYON_NUM_THREADS"])


def seconds(work, times):
    start = time.perf_counter()
    for _ in range(times):
        work()
    return time.perf_counter() - start


def wait_until_idle():
    """The engines' threads spin for a while, which would slow the next contender."""
    for _ in range(400):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def serve(prepare, mode):
    """`prepare(contender, name, inputs_path)` gives the function that is timed, its output, and its peak.

    All of the work `name` runs inside the context `mode(name)`.
    """
    answers, sys.stdout = sys.stdout, sys.stderr
    prepared, name = {}, None
    for line in sys.stdin:
        request, contender, *rest = line.rstrip("\n").split("\t")
        name = rest[0] if request == "prepare" else name
        with mode(name):
            if request == "prepare":
                folder = Path(rest[1])
                prepared[contender], output, answer = prepare(contender, name, folder / "inputs.safetensors")
                numpy.asarray(output, dtype="<f4").tofile(folder / "output")
            else:
                warm_ups, times = map(int, rest)
                seconds(prepared[contender], warm_ups)
                answer = seconds(prepared[contender], times)
        wait_until_idle()
        print(answer, file=answers, flush=True)
