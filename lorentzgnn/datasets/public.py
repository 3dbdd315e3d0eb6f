"""The Disease and Airport graphs of Chami et al. (2019)."""

import hashlib
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
import torch
from torch_geometric.data import Data, InMemoryDataset

from lorentzgnn.datasets.simple import simple_graph


class _VerifiedGraph(InMemoryDataset):
    """One graph, parsed from checksummed files on every load, so no pickled cache is kept."""

    url = "https://raw.githubusercontent.com/HazyResearch/hgcn/master/data"
    folder: ClassVar[str]
    checksums: ClassVar[dict[str, str]]

    def __init__(
        self,
        root: str | os.PathLike[str],
        transform: Callable[[Data], Data] | None = None,
        *,
        url: str | None = None,
    ) -> None:
        self.url = url or self.url
        super().__init__(os.fspath(root), transform)
        for path in map(Path, self.raw_paths):
            if hashlib.sha256(path.read_bytes()).hexdigest() != self.checksums[path.name]:
                raise ValueError(f"{path} has the wrong SHA-256; delete it to download it again")
        self.data, self.slices = self.collate([self._parse()])

    @property
    def raw_dir(self) -> str:
        """The folder of the downloaded files."""
        return os.path.join(self.root, self.folder)

    @property
    def raw_file_names(self) -> list[str]:
        """The files that make up the graph."""
        return list(self.checksums)

    def download(self) -> None:
        """Fetch the missing files; each takes its name only once its checksum is right."""
        for path in map(Path, self.raw_paths):
            if path.exists():
                continue
            address = f"{self.url}/{self.folder}/{path.name}"
            try:
                torch.hub.download_url_to_file(
                    address, str(path), self.checksums[path.name], progress=False
                )
            except (OSError, RuntimeError) as error:
                raise OSError(f"cannot download {address} to {path}: {error}") from error

    def _parse(self) -> Data:
        raise NotImplementedError


class Disease(_VerifiedGraph):
    """A simulated epidemic's tree (Chami et al. 2019), in its link prediction variant.

    It has 2,665 nodes, 11 features ``x`` and two classes ``y``.

    Args:
        root: Files are kept in ``root/disease_lp``, and downloaded if missing.
        transform: Applied to the graph on each access.
        url: A mirror of the publisher's ``data`` folder.
    """

    folder = "disease_lp"
    checksums: ClassVar[dict[str, str]] = {
        "disease_lp.edges.csv": "b5b7e41bbfd28fc7f61590e5587622103ee9c3aa1b59911c74873a6f328dca07",
        "disease_lp.feats.npz": "b4a726b13598c036a75e1b49f08e92820553b972966ad950b8d4d5416eb339f8",
        "disease_lp.labels.npy": "8f2b26602764fbb785b93775d9f71194f1f36920e185af8bc5c31aea07dde858",
    }

    def _parse(self) -> Data:
        edges, features, labels = self.raw_paths
        x = torch.from_numpy(scipy.sparse.load_npz(features).toarray()).float()
        graph = simple_graph(np.loadtxt(edges, dtype=np.int64, delimiter=","), len(x))
        graph.x, graph.y = x, torch.from_numpy(np.load(labels)).long()
        return graph


class Airport(_VerifiedGraph):
    """Airline routes between 3,188 airports (Chami et al. 2019, from OpenFlights).

    ``x`` has four features of each airport's place and country, and ``y`` is one of four classes
    of its country's population. Papers add a one-hot degree; it is left out here, since in link
    prediction it must come from the training edges alone.

    Args:
        root: The file is kept in ``root/airport``, and downloaded if missing.
        transform: Applied to the graph on each access.
        url: A mirror of the publisher's ``data`` folder.
    """

    folder = "airport"
    checksums: ClassVar[dict[str, str]] = {
        "airport.p": "ab16b04cea3666e87dbd8a5bff3de68da61330f4604fa21082f7a17e806e64d8"
    }

    def _parse(self) -> Data:
        with open(self.raw_paths[0], "rb") as file:
            stored = _GraphUnpickler(file).load()
        index = {airport: position for position, airport in enumerate(stored._node)}
        pairs = [(index[a], index[b]) for a, routes in stored._adj.items() for b in routes]
        columns = np.array([attributes["feat"] for attributes in stored._node.values()])
        graph = simple_graph(pairs, len(index))
        graph.x = torch.from_numpy(columns[:, :4]).float()
        graph.y = torch.from_numpy(np.digitize(columns[:, 4], [1, 8 / 7, 9 / 7]))
        return graph


class _Attributes:
    """Stands in for a pickled NetworkX object: it takes the state, and has no behaviour."""


class _GraphUnpickler(pickle.Unpickler):
    """Reads a pickled NetworkX graph as plain data, and refuses every other class or function."""

    allowed: ClassVar[dict[tuple[str, str], type]] = {
        ("builtins", "dict"): dict,
        ("networkx.classes.graph", "Graph"): _Attributes,
        ("networkx.classes.reportviews", "NodeView"): _Attributes,
    }

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in self.allowed:
            raise pickle.UnpicklingError(f"the pickle asks for {module}.{name}: not graph data")
        return self.allowed[module, name]
