"""Times ``hypervd extract`` against the length of the video, as a user runs it.

    python benchmarks/extract_speed.py VIDEOS [-- FLAGS OF EXTRACT]

Download the model first, by extracting any video: the time includes loading it.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from lorentzgnn.io import read_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("videos")
    parser.add_argument("flags", nargs="*")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as out:
        words = ["-m", "lorentzgnn_hypervd", "extract", args.videos, "--out", out, *args.flags]
        began = time.time()
        subprocess.run([sys.executable, *words], check=True)
        took = time.time() - began
        loading = Path(out, "features/extractor.json").stat().st_mtime - began
        video = sum(
            len(np.load(Path(out, row["visual"]))) * float(row["snippet_s"])
            for _, row in read_table(Path(out, "manifest.csv"), ["visual", "snippet_s"])
        )
    gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"{video:.0f} s of video in {took:.1f} s, of which {loading:.1f} s to start")
    print(f"{video / took:.2f} times real time; {video / (took - loading):.2f} once started")
    print(f"peak memory {gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
