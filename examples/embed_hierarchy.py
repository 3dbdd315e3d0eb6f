"""Embed a hierarchy and draw it: python examples/embed_hierarchy.py mammal_closure.csv

Each row of the file names a node and one of its ancestors. The loss is that of Nickel and Kiela
2018, "Learning Continuous Hierarchies in the Lorentz Model of Hyperbolic Geometry".
"""

import argparse

import geoopt
import matplotlib.pyplot as plt
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import add_self_loops, degree, scatter, to_undirected

from lorentzgnn import Lorentz
from lorentzgnn.datasets import read_edge_list
from lorentzgnn.metrics import reconstruction_map
from lorentzgnn.nn import HyperEmbedding
from lorentzgnn.viz import plot_disk, to_disk

NEGATIVES, BATCH_SIZE, BURN_IN_EPOCHS = 20, 512, 30


def ranking_loss(table: HyperEmbedding, pairs: Tensor, related: Tensor) -> Tensor:
    """A node should lie nearer to its ancestor than to random nodes that it is unrelated to."""
    node, count = pairs[0, :, None], table.num_embeddings
    others = torch.randint(count, (len(node), NEGATIVES))
    candidates = torch.cat([pairs[1, :, None], others], 1)
    logits = -table.manifold.dist(table(node), table(candidates))
    keys = node * count + candidates
    excluded = related[torch.searchsorted(related, keys)] == keys
    excluded[:, 0] = False
    return -logits.masked_fill(excluded, -torch.inf).log_softmax(1)[:, 0].sum()


def draw(points: Tensor, manifold: Lorentz, graph: Data, path: str) -> None:
    """Link each node to its parent, and name the nodes with the most descendants."""
    node, ancestor = graph.edge_index
    depth, descendants = (degree(end, len(points)) for end in (node, ancestor))
    smallest_family = scatter(descendants[ancestor], node, reduce="min")
    to_parent = graph.edge_index[:, descendants[ancestor] == smallest_family[node]]
    height = to_disk(points, manifold)[:, 1]
    names: dict[int, str] = {}
    for k in descendants.argsort(descending=True)[:20].tolist():
        if all(abs(height[k] - height[other]) > 0.04 for other in names):  # a line of text
            names[k] = graph.node_names[k]
    plot_disk(points, manifold, edge_index=to_parent, color=depth, labels=names)
    plt.title("Coloured by the number of ancestors")
    plt.savefig(path, dpi=150)
    plt.close()


def main(argv: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edges", help="a text file of (node, ancestor) rows")
    parser.add_argument("--plot", default="hierarchy.png")
    parser.add_argument("--width", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--delimiter", help="between the columns (default: worked out)")
    parser.add_argument("--header", action=argparse.BooleanOptionalAction, help="names on row 1")
    parser.add_argument(
        "--columns", nargs=2, type=int, help="the node's and the ancestor's, from 0"
    )
    args = parser.parse_args(argv)
    torch.manual_seed(0)

    layout = {name: vars(args)[name] for name in ("delimiter", "header", "columns")}
    try:
        graph = read_edge_list(
            args.edges, directed=True, numbering="compact", bipartite=False, **layout
        )
    except (OSError, ValueError) as error:
        parser.error(str(error))
    manifold, count = Lorentz(), graph.num_nodes
    links, _ = add_self_loops(to_undirected(graph.edge_index), num_nodes=count)
    related = (links[0] * count + links[1]).sort().values  # a key for each related pair
    table = HyperEmbedding(count, args.width, manifold, riemannian=True, std=1e-3)
    optimizer = geoopt.optim.RiemannianSGD(table.parameters(), lr=0.06)
    # Small first steps let the branches sort themselves by angle, before they move outwards.
    burn_in = torch.optim.lr_scheduler.ConstantLR(optimizer, 0.02, BURN_IN_EPOCHS)

    for _ in range(args.epochs):
        for batch in torch.randperm(graph.num_edges).split(BATCH_SIZE):
            optimizer.zero_grad()
            ranking_loss(table, graph.edge_index[:, batch], related).backward()
            optimizer.step()
        burn_in.step()

    points = table().detach()
    draw(points, manifold, graph, args.plot)
    score = reconstruction_map(points, graph.edge_index, manifold)
    print(f"Mean average precision of the reconstruction: {score:.3f}. Drawn in {args.plot}")
    return score


if __name__ == "__main__":
    main()
