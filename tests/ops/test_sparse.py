import gc
import weakref
from contextlib import nullcontext

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from lorentzgnn.ops import Graph, edge_peak, prepare_graph, sddmm, spmm


def random_edges(sources, targets, count, device=None):
    return torch.stack([torch.randint(sources, (count,)), torch.randint(targets, (count,))]).to(
        device
    )


@given(
    st.integers(1, 9),
    st.integers(1, 9),
    st.integers(0, 60),
    st.sampled_from([(1,), (17,), (210,), (3, 5), (4, 9)]),
)
def test_products_equal_their_definitions(backend, sources, targets, count, shape):
    source, target = edges = random_edges(sources, targets, count)
    x, y = torch.randn(sources, *shape), torch.randn(targets, *shape)
    weight = torch.randn(count, *shape[:-1])
    graph = prepare_graph(edges, sources, targets)[0]
    forward, backward = spmm(graph, x, weight), spmm(graph, y, transpose=True)
    products = sddmm(graph, y, x)
    assert_close(forward, torch.zeros_like(y).index_add(0, target, x[source] * weight[..., None]))
    assert_close(backward, torch.zeros_like(x).index_add(0, source, y[target]))
    assert_close(products, (y[target].double() * x[source]).sum(-1).float(), atol=2e-5, rtol=1e-5)


def test_first_and_second_derivatives(backend, device):
    graph = prepare_graph(random_edges(5, 5, 12, device), 5, 5)[0]
    inputs = [torch.randn(5, 2, 3).to(device, torch.float64).requires_grad_() for _ in range(3)]

    def attention(query, key, value):
        return spmm(graph, value, sddmm(graph, query, key).exp(), loops=True)

    assert gradcheck(attention, inputs, fast_mode=True, nondet_tol=1e-12, check_batched_grad=True)
    assert gradgradcheck(attention, inputs, fast_mode=True, nondet_tol=1e-12)


@pytest.mark.may_launch_nothing
def test_each_edge_gets_its_targets_peak(backend):
    graph = prepare_graph(torch.tensor([[0, 1, 0, 1, 0], [0, 3, 1, 1, 0]]), 2, 4)[0]
    score = torch.tensor([[1e30, 1], [-2, -3], [-1e4, 0], [-torch.inf, 5], [0, 2]])
    expected = torch.tensor([[1e30, 2], [-2, -3], [-1e4, 5], [-1e4, 5], [1e30, 2]])
    assert torch.equal(edge_peak(graph, score), expected)


def test_repeated_edges_count_each_time_and_enter_no_sparse_matrix(backend):
    """torch requires the columns in a row of a CSR matrix to be distinct."""

    class OnlyDense(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            assert "sparse" not in func.name(), func
            return func(*args, **(kwargs or {}))

    graph = prepare_graph(torch.tensor([[1, 1, 1, 0, 1], [0, 0, 0, 0, 0]]), 2, 1)[0]
    x, weight = torch.tensor([[1.0], [10]], requires_grad=True), torch.ones(5, requires_grad=True)
    with OnlyDense() if backend != "llvm" else nullcontext():
        out = spmm(graph, x, weight)
        out.sum().backward()
    assert (out.item(), x.grad.flatten().tolist()) == (41, [1, 4])
    assert weight.grad.tolist() == [10, 10, 10, 1, 10]


def test_a_hub_rounds_once(backend):
    edges = torch.stack([torch.arange(100_000), torch.zeros(100_000, dtype=torch.long)])
    x = torch.full((100_000, 1), 0.1)
    assert torch.equal(spmm(prepare_graph(edges, 100_000, 1)[0], x)[0], x.double().sum(0).float())


class TestCache:
    def test_a_graph_is_prepared_once_and_freed_with_its_edges(self, device):
        edges = random_edges(5, 5, 9, device)
        graph = weakref.ref(prepare_graph(edges, 5, 5)[0])
        assert prepare_graph(edges, 5, 5)[0] is graph()
        del edges
        gc.collect()
        assert graph() is None

    @pytest.mark.parametrize(
        "view", [lambda e: e, lambda e: e.T.contiguous().T, lambda e: e[:, :3]]
    )
    @pytest.mark.cpu_only
    def test_a_write_through_numpy_is_noticed(self, view):
        edges = view(random_edges(4, 4, 9))
        prepare_graph(edges, 5, 5)
        edges.numpy()[0, 0] = 4
        assert prepare_graph(edges, 5, 5)[0].edge_index[0, 0] == 4

    def test_the_backward_pass_sees_the_forward_edges(self):
        edges, x = torch.tensor([[0], [1]]), torch.ones(2, 1, requires_grad=True)
        out = spmm(prepare_graph(edges, 2, 2)[0], x)
        edges[0, 0] = 10**9
        out.sum().backward()
        assert x.grad.flatten().tolist() == [1, 0]

    @pytest.mark.parametrize("index", [-1, 3, 2**32])
    def test_an_index_out_of_range_is_refused(self, index):
        with pytest.raises(IndexError, match="target index out of range"):
            prepare_graph(torch.tensor([[0], [index]]), 3, 3)

    def test_a_graph_made_by_hand_is_checked_before_a_kernel_reads_it(self):
        x = torch.tensor([[1.0], [2.0]])
        assert spmm(Graph(torch.tensor([[1], [0]]), 2, 2), x).tolist() == [[2], [0]]
        with pytest.raises(IndexError, match="source index out of range"):
            spmm(Graph(torch.tensor([[9], [0]]), 2, 2), x)

    @pytest.mark.cpu_only
    def test_a_malformed_csr_matrix_is_refused(self):
        parts = torch.tensor([0, 9, 1]), torch.tensor([0]), torch.ones(1)
        with pytest.raises(ValueError, match="malformed"):
            prepare_graph(torch.sparse_csr_tensor(*parts, (2, 2), check_invariants=False), 2, 2)
