"""Pictures of the features that models give to test snippets: t-SNE and CO-SNE."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from torch import Tensor

from lorentzgnn import Lorentz, Poincare
from lorentzgnn.viz import cosne, plot_disk
from lorentzgnn_hypervd.loader import Clip, load_batches
from lorentzgnn_hypervd.model import HyperVD
from lorentzgnn_hypervd.plots import BLUE, RED, grid, spread
from lorentzgnn_hypervd.runtime import Runtime
from lorentzgnn_hypervd.video import Video

POINTS = 600
_VIDEOS_PER_LABEL = 60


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
    def features(self, model: HyperVD) -> Tensor:
        """The branches' outputs, joined as vectors at the origin."""
        device, audio = self.runtime.device, model.settings.audio_dim > 0
        model = model.to(device).eval()
        alone = [[(Clip(i, 0, 0, v.snippets, v.snippets),)] for i, v in enumerate(self.videos)]
        features = []
        for batch in load_batches(self.videos, alone, audio=audio, device=device, workers=0):
            vectors = [model.manifold.to_euclidean(x) for x in model.encode(*batch)]
            features.append(torch.cat(vectors, dim=-1).cpu())
        return torch.cat(features)[self.rows]

    def tsne(self, models: Mapping[str, HyperVD], title: str = "") -> Figure:
        figure, axes = grid(len(models), 3, 10 / max(2.5, len(models)), title)
        perplexity = min(30, (len(self.rows) - 1) / 3)
        for ax, (name, model) in zip(axes, models.items(), strict=True):
            tsne = TSNE(perplexity=perplexity, max_iter=500, init="random", random_state=0)
            points = tsne.fit_transform(self.features(model).numpy())
            for label, color, rows in self._groups():
                ax.scatter(*points[rows].T, s=9, color=color, alpha=0.7, linewidths=0, label=label)
            ax.set(title=name, xticks=[], yticks=[])
            ax.spines[:].set_visible(False)
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
        return figure

    def cosne(self, models: Mapping[str, HyperVD], title: str = "") -> Figure:
        figure, axes = grid(len(models), 3, 10 / max(2.2, len(models)), title)
        for ax, (name, model) in zip(axes, models.items(), strict=True):
            # In units of the radius of curvature, every geometry has c = 1.
            curvature = 1.0 if model.manifold.is_flat else float(model.manifold.c.detach())
            vectors = self.features(model).double() * curvature**0.5
            points = Lorentz().from_euclidean(vectors)
            norms = torch.tanh(vectors.norm(dim=-1) / 2)
            layout = cosne(Lorentz().cdist(points, points), norms=norms)
            plot_disk(layout, Poincare(), color=np.where(self.violent, "violent", "normal"), ax=ax)
            ax.set_title(name)
        return figure

    def _groups(self) -> list[tuple[str, str, np.ndarray]]:
        return [("normal", BLUE, ~self.violent), ("violent", RED, self.violent)]
