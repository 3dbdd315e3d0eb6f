"""Compare hyperbolic and Euclidean space on graphs. See ``--help`` and docs/benchmarks.md."""

from geometry.cli import main

if __name__ == "__main__":
    main()
