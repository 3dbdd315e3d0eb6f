import pytest
from hypothesis import given
from hypothesis import strategies as st

from lorentzgnn.datasets import read_edge_list

NUMBERED = {("0", "1"), ("1", "2"), ("1", "10")}
NAMED = {("New York", "Zürich"), ("Zürich", "Oslo")}


@pytest.fixture
def read(tmp_path):
    def save_and_read(text, **options):
        path = tmp_path / "edges.txt"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_edge_list(path, **options)

    return save_and_read


def named_edges(graph):
    return {(graph.node_names[a], graph.node_names[b]) for a, b in graph.edge_index.T.tolist()}


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 2\n1 10\n",
        "  0   1\r\n\r\n1\t2\r\n1  10",
        "0\t1\r1\t2\r1\t10\r",
        "\ufeff0,1\n1, 2\n,\n1,10\n",
        "0;1;0,5\n1;2;1,5\n1;10;2,5\n",
        '"0"|"1"\n"1"|"2"\n"1"|"10"\n',
        "# Nodes: 4, edges: 3\n%more\n0 1\n#1 5\n1 2\n1 10\n",
        "My graph of 2024\n\n0 1\n1 2\n1 10\n",
        "Export,,\n,,\nFROM,TO,Weight\n0,1,3\n1,2,3\n1,10,3\n",
        "caller,callee\n0,1\n1,2\n1,10\n",
        "weight,Target,Source\n5,1,0\n5,2,1\n5,10,1\n",
        ",a,b\n0,0,1\n1,1,2\n2,1,10\n",
        "0.0,1.0\n01,2.00\n1,1e+01\n",
        "0 1 {'w': 1, 'k': 2}\n1 2 {'w': 1, 'k': 2}\n1 10 {}\n",
        "0\t1\r\n1\t2\r\n1\t10\r\n".encode("utf-16"),
        "0 1\n0 1\n1 1\n1 2\n1 10\n",
    ],
)
def test_every_way_of_saving_numbered_edges_gives_one_graph(read, text):
    graph = read(text, directed=True)
    assert named_edges(graph) == NUMBERED
    assert graph.node_names == ["0", "1", "2", "10"]


@pytest.mark.parametrize(
    "text",
    [
        "New York,Zürich\nZürich,Oslo\n",
        "Flights\nsource;target\nNew\xa0York;Zu\u0308rich\nZürich;Oslo\n",
        '"New York" Zürich\nZürich Oslo\n',
        "#source,target\nNew York,Zürich\nZürich,Oslo\n",
    ],
)
def test_every_way_of_saving_named_edges_gives_one_graph(read, text):
    assert named_edges(read(text, directed=True)) == NAMED


def test_hashtags_are_nodes_and_not_comments(read):
    assert read("# tags\n#ai,#ml\n#ml,data\n").node_names == ["#ai", "#ml", "data"]


def test_a_first_row_that_may_be_a_header_must_be_declared(read):
    text = "origin,destination\nOslo,Rome\nRome,Bern\n"
    with pytest.raises(ValueError, match="line 1.*header=True"):
        read(text)
    assert read(text, header=True).num_nodes == 3
    assert read(text, header=False).num_nodes == 5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no edges"),
        ("source,target\n", "no edges"),
        ("0,1\n1,\n1,2\n", "line 2 does not name two nodes"),
        ("0 1\n1 2\n2 3\n3 NaN\n", "line 4 has 'NaN'"),
        ("NaN 1\n1 2\n2 3\n", "line 1 has 'NaN'"),
        ('a,b\nb,"c\nc,d\n', "line 2 opens a quotation mark"),
        (bytes(range(256)), "not a text file"),
        ("%%MatrixMarket matrix\n3 3 1\n1 2 1\n", "Matrix Market"),
    ],
)
def test_errors_name_the_file_and_the_cause(read, text, cause):
    with pytest.raises(ValueError, match=f"edges.txt: .*{cause}"):
        read(text)


def test_huge_numbers_are_names_and_not_sizes(read):
    assert read("7 99999999999999999999\n").num_nodes == 2


@given(
    pairs=st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=1),
    delimiter=st.sampled_from(" \t,;|"),
)
def test_written_edges_come_back_in_both_directions(tmp_path_factory, pairs, delimiter):
    path = tmp_path_factory.mktemp("edges") / "edges.txt"
    path.write_text("".join(f"{a}{delimiter}{b}\n" for a, b in pairs))
    expected = {(str(a), str(b)) for pair in pairs for a, b in (pair, pair[::-1]) if a != b}
    assert named_edges(read_edge_list(path)) == expected


def test_mammals_have_a_header_and_a_weight_column(shared):
    path = shared / "data/graphs/wordnet_mammals/mammal_closure.csv"
    graph = read_edge_list(path, directed=True)
    assert (graph.num_nodes, graph.num_edges) == (1180, 6540)
    assert ("american_mink.n.01", "carnivore.n.01") in named_edges(graph)
