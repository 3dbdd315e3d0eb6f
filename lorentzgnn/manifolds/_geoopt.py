"""geoopt, imported without its dozens of deprecation warnings."""

import warnings

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", message=".*torch.jit.script.*")
    import geoopt

__all__ = ["geoopt"]
