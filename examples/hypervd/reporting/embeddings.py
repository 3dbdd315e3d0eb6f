"""Pictures of the features that models give to test snippets: t-SNE and CO-SNE."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from sklearn.manifold import TSNE
from torch import Tensor

from lorentzgnn import Lorentz, Poincare, use_backend
from lorentzgnn.viz import cosne, plot_disk
from lorentzgnn_hypervd.data.loader import Clip, load_batches
from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.models.detector import Detector
from lorentzgnn_hypervd.reporting.plots import BLUE, RED, grid, spread
from lorentzgnn_hypervd.runtime import Runtime

POINTS = 600
_VIDEOS_PER_LABEL = 60
_COLORS = {"normal": BLUE, "violent": RED}


class SnippetSample:
    """Snippets drawn from annotated videos: up to half of them violent."""

    def __init__(self, videos: Sequence[Video], runtime: Runtime) -> None:
        self.videos = spread(videos, _VIDEOS_PER_LABEL, _VIDEOS_PER_LABEL)
        self.runtime = runtime
        violent = np.concatenate([video.violent_frames() > 0 for video in self.videos])
        rng = np.random.default_rng(0)
        groups = np.flatnonzero(~violent), np.flatnonzero(violent)
        self.rows = np.concatenate([rng.permutation(rows)[: POINTS // 2] for rows in groups])
        self.violent = violent[self.rows]

    @torch.no_grad()
    def features(self, model: Detector) -> Tensor:
        """The branches' outputs, joined as vectors at the origin."""
        device, audio = self.runtime.device, model.settings.audio_dim > 0
        model = model.to(device).eval()
        alone = [[(Clip(i, 0, 0, v.snippets, v.snippets),)] for i, v in enumerate(self.videos)]
        features = []
        for batch in load_batches(self.videos, alone, audio=audio, device=device, workers=0):
            vectors = [model.manifold.to_euclidean(x) for x in model.encode(*batch)]
            features.append(torch.cat(vectors, dim=-1).cpu())
        return torch.cat(features)[torch.from_numpy(self.rows)]

    def tsne(self, models: Mapping[str, Detector], title: str = "") -> Figure:
        def draw(ax: Axes, model: Detector, colors: np.ndarray) -> None:
            perplexity = min(30, (len(self.rows) - 1) / 3)
            tsne = TSNE(perplexity=perplexity, max_iter=500, init="random", random_state=0)
            points = tsne.fit_transform(self.features(model).numpy())
            ax.scatter(points[:, 0], points[:, 1], s=9, color=colors, linewidths=0)
            ax.set(xticks=[], yticks=[])
            ax.spines[:].set(visible=True, color="0.8")

        return self._panels(models, title, draw)

    def cosne(self, models: Mapping[str, Detector], title: str = "") -> Figure:
        def draw(ax: Axes, model: Detector, colors: np.ndarray) -> None:
            # In units of the radius of curvature, every geometry has c = 1.
            curvature = 1.0 if model.manifold.is_flat else float(model.manifold.c.detach())
            vectors = self.features(model).double() * curvature**0.5
            norms = torch.tanh(vectors.norm(dim=-1) / 2)
            with use_backend(None):  # drawn on the CPU, whichever back end ran the model
                points = Lorentz().from_euclidean(vectors)
                layout = cosne(Lorentz().cdist(points, points), norms=norms)
                for color in _COLORS.values():
                    plot_disk(layout[colors == color], Poincare(), color=color, ax=ax)

        return self._panels(models, title, draw)

    def _panels(
        self,
        models: Mapping[str, Detector],
        title: str,
        draw: Callable[[Axes, Detector, np.ndarray], None],
    ) -> Figure:
        figure, axes = grid(len(models), 3, 10 / max(2.3, len(models)), title)
        colors = np.where(self.violent, _COLORS["violent"], _COLORS["normal"])
        for ax, (name, model) in zip(axes, models.items(), strict=True):
            draw(ax, model, colors)
            ax.set_title(name)
        handles = [Patch(color=color, label=label) for label, color in _COLORS.items()]
        figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False)
        return figure
