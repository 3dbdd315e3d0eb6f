"""Shows whether the memory and the time for a snippet of ``hypervd watch`` stay constant.

    python benchmarks/watch_drift.py RUN [--hours 24]

RUN was trained with ``--live``. It watches FFmpeg's test pattern with a tone, as fast as it can.
"""

import argparse
import json
import subprocess
import sys
import time

import psutil

REPORTS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run")
    parser.add_argument("--hours", type=float, default=24)
    args = parser.parse_args()
    seconds = 3600 * args.hours
    source = f"testsrc=d={seconds}:s=160x120:r=12[out0];sine=d={seconds}:r=8000[out1]"
    words = ["watch", source, "--format", "lavfi", "--checkpoint", args.run, "--scores"]
    command = [sys.executable, "-m", "lorentzgnn_hypervd", *words]
    with psutil.Popen(command, stdout=subprocess.PIPE) as watcher:
        scores = (line for line in map(json.loads, watcher.stdout) if line["event"] == "score")
        step, began = max(int((1.5 * seconds - 2) / REPORTS), 1), 0.0
        for count, line in enumerate(scores):
            if count % step == 0:
                now, megabytes = time.perf_counter(), watcher.memory_info().rss / 2**20
                pace = f", {1000 * (now - began) / step:.1f} ms a snippet" if count else ""
                print(f"{line['end_s'] / 3600:5.2f} h: {megabytes:.0f} MB{pace}", flush=True)
                began = now
    raise SystemExit(watcher.returncode)


if __name__ == "__main__":
    main()
