"""Networks from log-mel windows ``[N, 96, 64]`` to audio features ``[N, 128]``."""

import torch
from torch import Tensor, nn

from lorentzgnn_hypervd.extract.sound import LOG_OFFSET


class VGGish(nn.Module):
    """Hershey et al., 2017. The parts are named as in harritaylor/torchvggish's weights."""

    def __init__(self) -> None:
        super().__init__()
        self.features, self.embeddings, inputs = nn.Sequential(), nn.Sequential(), 1
        for block in ((64,), (128,), (256, 256), (512, 512)):
            for width in block:
                self.features.extend([nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU()])
                inputs = width
            self.features.append(nn.MaxPool2d(2))
        for sizes in ((512 * 6 * 4, 4096), (4096, 4096), (4096, 128)):
            self.embeddings.extend([nn.Linear(*sizes), nn.ReLU()])

    def forward(self, windows: Tensor) -> Tensor:
        maps = self.features(windows.unsqueeze(1))
        return self.embeddings(maps.permute(0, 2, 3, 1).flatten(1))  # TensorFlow's order


class MelStatistics(nn.Module):
    """Each band's mean level above silence, and its deviation over time. It needs no weights."""

    def forward(self, windows: Tensor) -> Tensor:
        levels = windows - windows.new_tensor(LOG_OFFSET, dtype=torch.float64).log()
        return torch.cat([levels.mean(dim=1), levels.std(dim=1)], dim=1)
