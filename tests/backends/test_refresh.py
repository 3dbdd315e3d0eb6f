"""A prepared graph follows edits that torch does not see, as it must on a GPU."""

import pytest
import torch
from torch.testing import assert_close

from lorentzgnn.backends._compat import edit_count
from lorentzgnn.ops import graph as graph_module
from lorentzgnn.ops import prepare, prepare_graph, spmm

pytestmark = [pytest.mark.backends("triton"), pytest.mark.usefixtures("backend")]


@pytest.fixture(autouse=True)
def unable_to_read_the_edges(monkeypatch):
    monkeypatch.setattr(prepare, "_fingerprint", edit_count)


def assert_is(graph, source, target):
    """In both directions, and with each edge's own weight."""
    weight = torch.rand(len(source), dtype=torch.float64)
    for transpose, (a, b) in enumerate(((source, target), (target, source))):
        x = torch.randn(graph.num_rows(not transpose), 2, dtype=torch.float64)
        expected = x.new_zeros(graph.num_rows(transpose), 2).index_add(0, b, x[a] * weight[:, None])
        assert_close(spmm(graph, x, weight, transpose=bool(transpose)), expected)


@pytest.mark.parametrize(("count", "nodes"), [(1, 2), (50, 17), (40_000, 5000)])
@pytest.mark.parametrize("form", ["plain", "flipped", "strided int32"])
def test_an_unseen_edit_is_sorted_in_place(count, nodes, form):
    edges, flip = torch.randint(nodes, (2, count)), form == "flipped"
    edges = edges.int().T.contiguous().T if form == "strided int32" else edges
    graph = prepare_graph(edges, nodes, nodes + 3, flip=flip)[0]
    assert_is(graph, *(edges.flip(0) if flip else edges))
    for edited in (slice(-1, None), slice(None)):
        edges.data[:, edited] = (edges[:, edited].flip(1) + 1) % nodes
        assert prepare_graph(edges, nodes, nodes + 3, flip=flip)[0] is graph
        assert_is(graph, *(edges.flip(0) if flip else edges))
        assert not graph.stale.any()


def test_an_edit_may_make_a_hub_or_move_one():
    edges = torch.stack([torch.arange(300) % 50, torch.arange(300) // 6])
    for tensor in (edges, edges * torch.tensor([[1], [0]])):
        assert_is(prepare_graph(tensor, 50, 50)[0], *tensor)
        tensor.data[1] = 7
        assert_is(prepare_graph(tensor, 50, 50)[0], *tensor)


def test_a_side_that_is_first_sorted_after_an_edit():
    edges = torch.tensor([[0, 1, 2], [1, 2, 0]])
    spmm(prepare_graph(edges, 3, 3)[0], torch.ones(3, 1))
    for _ in range(2):
        edges.data[0] = edges[0].roll(1)
        assert_is(prepare_graph(edges, 3, 3)[0], *edges)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_csc])
def test_an_edit_of_a_sparse_matrixs_pointers(layout):
    parts = torch.tensor([0, 1, 1, 3]), torch.tensor([2, 0, 1]), torch.ones(3)
    matrix = torch.sparse_compressed_tensor(*parts, (3, 3), layout=layout)
    for major in ([0, 2, 2], [0, 1, 1]):
        ends = parts[1], torch.tensor(major)
        assert_is(prepare_graph(matrix, 3, 3)[0], *ends[:: 1 if layout == torch.sparse_csr else -1])
        parts[0].data[2] = 3


def test_an_inference_tensor_has_no_counter_and_is_followed_too():
    with torch.inference_mode():
        edges = torch.tensor([[0, 1], [1, 2]])
        for _ in range(2):
            assert_is(prepare_graph(edges, 3, 3)[0], *edges)
            edges.copy_(edges.flip(0))


def test_what_a_capture_makes_is_not_kept(monkeypatch):
    """It has no values until the CUDA graph is replayed."""
    seen, new = torch.tensor([[0, 1], [1, 2]]), torch.tensor([[2, 1], [1, 0]])
    before = prepare_graph(seen, 3, 3)[0]
    with monkeypatch.context() as capture:
        for module in (prepare, graph_module):
            capture.setattr(module, "is_capturing", lambda x: True)
        captured = prepare_graph(new, 3, 3)[0]
        assert prepare_graph(seen, 3, 3)[0] is before
        assert_is(before, *seen), assert_is(captured, *new)
    assert not before._sorted and prepare_graph(new, 3, 3)[0] is not captured
