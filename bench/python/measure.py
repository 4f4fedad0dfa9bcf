import json
import resource
import sys
import time

settings = json.loads(sys.argv[1])


class Stopwatch:
    """Collects the milliseconds of each lap, on the clock and of the process's CPU time."""

    def __init__(self):
        self.times, self.cpu_times = [], []

    def start(self):
        self.started = time.perf_counter(), time.process_time()

    def stop(self):
        self.times.append(1000 * (time.perf_counter() - self.started[0]))
        self.cpu_times.append(1000 * (time.process_time() - self.started[1]))


def report(device, watch, cold_laps, notes=dict):
    """Prints a result for main.js. The cold laps count only if there are no others."""
    times, cpu_times = (laps[cold_laps:] or laps for laps in [watch.times, watch.cpu_times])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    result = {"device": device, "firstMs": watch.times[0], "times": times, "cpuTimes": cpu_times, "peakMb": peak}
    print(json.dumps({**result, "notes": notes()}))


def measure(device, step, notes=dict):
    """The counterpart of measure.js."""
    watch = Stopwatch()
    cold_laps = 2 if settings.get("warmUp", True) else 1
    for _ in range(cold_laps + settings["repeats"]):
        watch.start()
        step()
        watch.stop()
    report(device, watch, cold_laps, notes)
