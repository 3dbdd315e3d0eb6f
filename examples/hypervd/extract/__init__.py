"""From video files to features."""

import importlib.util

from lorentzgnn_hypervd.errors import InputError


def require_video_extra() -> None:
    for module in ("av", "transformers"):
        if not importlib.util.find_spec(module):
            raise InputError(f"video files need {module}: pip install 'lorentzgnn[video]'")
