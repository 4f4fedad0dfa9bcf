import json
import resource
import sys
import time

settings = json.loads(sys.argv[1])


def measure(device, step, notes=dict):
    """The counterpart of measure.js."""

    def timed():
        started = time.perf_counter()
        step()
        return 1000 * (time.perf_counter() - started)

    first = timed()
    if settings.get("warmUp", True):
        step()
    times = [timed() for _ in range(settings["repeats"])] or [first]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(json.dumps({"device": device, "firstMs": first, "times": times, "peakMb": peak, "notes": notes()}))
