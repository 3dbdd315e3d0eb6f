"""The entry point for ``torchrun -m lorentzgnn_hypervd``."""

import sys

from lorentzgnn_hypervd.cli import main

if __name__ == "__main__":
    sys.exit(main())
