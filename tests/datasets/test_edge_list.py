import csv
import gc
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lorentzgnn.datasets import read_edge_list
from lorentzgnn.io import InputError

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
        "0,1,5\n1,2,\n1,10,red\n",
        "u,v\n0,1\nu,v\n1,2\n1,10\n",
        "0 1\n0 1\n1 1\n1 2\n1 10\n",
    ],
)
def test_every_way_of_saving_numbered_edges_gives_one_graph(read, text):
    graph = read(text, directed=True)
    assert named_edges(graph) == NUMBERED
    assert graph.node_names == [str(number) for number in range(11)]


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
    text = "home,away\nOslo,Rome\nRome,Bern\n"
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
        ("NaN 1\n1 2\n2 3\n", "line 1, .*damaged edge"),
        ("about 0,1\n1,2\n2,3\n", "line 1, .*damaged edge"),
        ("0 1\n1,2\n2,3\n", "line 1, .*damaged edge"),
        ("cat mammal\ndog,mammal\nmammal,animal\n", "line 1, .*damaged edge"),
        ("0,1\n#N/A,2\n2,3\n", "line 2 has '#N/A'"),
        ("0;1\n1;1.000\n", "line 2 has '1.000'"),
        ("child,parent\ncat,animal\nanimal,NULL\n", "line 3 has 'NULL'"),
        ("a,b\nb,c\nTotal,2\n", "line 3, .*may be a total"),
        ("0 1\n1 2 3 4\n", "line 2, .*more cells"),
        ("Oslo Rome\nRome Bern\nNew York Oslo\n", "line 3, .*more cells"),
        ('"from" "to"\n"1" 0 1\n"2" 1 2\n', "line 2, .*more cells"),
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
    assert named_edges(read_edge_list(path, num_nodes=31)) == expected


def test_mammals_have_a_header_and_a_weight_column(shared):
    path = shared / "data/graphs/wordnet_mammals/mammal_closure.csv"
    graph = read_edge_list(path, directed=True)
    assert (graph.num_nodes, graph.num_edges) == (1180, 6540)
    assert ("american_mink.n.01", "carnivore.n.01") in named_edges(graph)


@pytest.mark.parametrize(
    "header", ["user,item", "user_id,movie_id,rating", "source_user,target_ad"]
)
def test_two_kinds_of_node_are_never_merged_unasked(read, header):
    text = f"{header}\n0,0\n0,1\n1,0\n"
    with pytest.raises(InputError, match="line 2 has '0'.*bipartite=True"):
        read(text)
    graph = read(text, bipartite=True, directed=True)
    assert graph.edge_index.T.tolist() == [[0, 2], [0, 3], [1, 2]]
    assert (graph.node_names, graph.node_type.tolist()) == (["0", "1", "0", "1"], [0, 0, 1, 1])
    assert read(text, bipartite=True, num_nodes=(3, 5)).num_nodes == 8
    assert read(text, bipartite=False).num_nodes == 2


@pytest.mark.parametrize("header", ["u,v", "user_1,user_2", "gene_a,gene_b", "FromNodeId,ToNodeId"])
def test_names_of_one_kind_need_no_question(read, header):
    assert named_edges(read(f"{header}\n0,1\n1,2\n1,10\n", directed=True)) == NUMBERED


@pytest.mark.parametrize(
    ("text", "options", "edges", "num_nodes"),
    [
        ("0 1\n1 3", {}, [[0, 1], [1, 3]], 4),
        ("0 1\n1 3", {"num_nodes": np.int64(6)}, [[0, 1], [1, 3]], 6),
        ("0 1\n1 3", {"numbering": "compact"}, [[0, 1], [1, 2]], 3),
        ("1 2\n2 3", {}, [[0, 1], [1, 2]], 3),
        ("1 2\n2 3", {"num_nodes": 3}, [[0, 1], [1, 2]], 3),
        ("1 2\n2 3", {"num_nodes": 4}, [[1, 2], [2, 3]], 4),
        ("1 2\n2 4", {"numbering": "from_1"}, [[0, 1], [1, 3]], 4),
        ("1 2\n2 4", {"numbering": "from_0"}, [[1, 2], [2, 4]], 5),
        ("35 1033\n35 103482", {}, [[0, 1], [0, 2]], 3),
        ("35 1033\n35 103482", {"num_nodes": 3}, [[0, 1], [0, 2]], 3),
    ],
)
def test_numbered_nodes_keep_the_rows_of_their_features(read, text, options, edges, num_nodes):
    graph = read(text, directed=True, **options)
    assert graph.edge_index.T.tolist() == edges
    assert graph.num_nodes == len(graph.node_names) == num_nodes
    assert named_edges(graph) == {tuple(line.split()) for line in text.splitlines()}


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("0 1\n1 4", {"num_nodes": 4}, "line 2 has '4' but nodes run from 0 to at most 3"),
        ("0 1", {"numbering": "from_1"}, "line 1 has '0'"),
        ("0 1\n1 99999999999", {"numbering": "from_0"}, "line 2 has '99999999999'"),
        ("a b\nb c", {"num_nodes": 4}, "names 3 nodes"),
        ("0 1", {"num_nodes": (2, 2)}, "a pair only if"),
        ("0 1", {"numbering": 0}, "numbering must be"),
        ("0 1", {"columns": (0, 0)}, "columns must be two"),
        ("0 1", {"columns": (0, -1)}, "counted from 0"),
        ("0 1", {"columns": ("a", "b")}, "no header with the column 'a'"),
        ("0 1", {"edge_type": 2}, "line 1 has no edge type"),
    ],
)
def test_options_that_do_not_fit_are_refused(read, text, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(text, **options)
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("text", "question", "answer", "edges"),
    [
        ("1 2\n2 4", "line 2 .*numbering='from_0'", {"numbering": "compact"}, "1-2 2-4"),
        ("0 1\n1 5000", "line 2 .*numbering='compact'", {"numbering": "compact"}, "0-1 1-5000"),
        (
            "paris\tcapital_of\tfrance",
            r"line 1, .*columns=\(0, 2\)",
            {"columns": (0, 2)},
            "paris-france",
        ),
        ("0 _is_a 1\n1 _is_a 2", "line 1, .*may be a triple", {"columns": (0, 2)}, "0-1 1-2"),
        (
            "a in b\nb in c\nin of a",
            "line 1, .*may be a triple",
            {"columns": (0, 2)},
            "a-b b-c in-a",
        ),
        ("h,r,t\n0,0,1\n1,0,2", "line 2, .*may be a triple", {"columns": ("h", "t")}, "0-1 1-2"),
        ("4 3\n0 1\n1 2\n2 3", "line 1, .*header=True", {"header": True}, "0-1 1-2 2-3"),
        ("0 1 0\n1 0 1\n0 1 0", "line 1 .*adjacency matrix", {"columns": (0, 1)}, "0-1 1-0"),
        ("u,i\r\r\n0,1\r\r\n1,2", "line 5 .*bipartite", {"bipartite": False}, "0-1 1-2"),
        ("0 1\n1 NaN", "line 2 .*numbering='names'", {"numbering": "names"}, "0-1 1-NaN"),
        ("a 0 b\nb 1 c", "line 1, .*may be a triple", {"columns": (0, 2)}, "a-b b-c"),
        (
            "node1,node2\nnode2,x",
            "line 1, .*header=False",
            {"header": False},
            "node1-node2 node2-x",
        ),
        ("a,b\n#b,c\nb,d", "line 2, .*comments=True", {"comments": True}, "a-b b-d"),
        ("a,b\n#c,b", "line 2, .*comments=False", {"comments": False}, "a-b #c-b"),
        ("a,b,x;y\nb,c,x;z", "line 1 can be split at ';' or at ','", {"delimiter": ","}, "a-b b-c"),
        ("a b 0,5\nb c 1,5", "line 1 can be split at ',' or at ' '", {"delimiter": " "}, "a-b b-c"),
    ],
)
def test_two_readings_draw_a_question_that_an_argument_settles(read, text, question, answer, edges):
    with pytest.raises(InputError, match=question):
        read(text)
    expected = {tuple(edge.split("-")) for edge in edges.split()}
    assert named_edges(read(text, directed=True, **answer)) == expected


def test_triples_keep_an_edge_for_each_relation(read):
    text = "paris\tcapital_of\tfrance\nparis\tcity_in\tfrance\nparis\tcity_in\tfrance\n"
    graph = read(text, columns=(0, 2), edge_type=1)
    assert (graph.node_names, graph.edge_type_names) == (
        ["france", "paris"],
        ["capital_of", "city_in"],
    )
    assert graph.edge_index.tolist() == [[0, 0, 1, 1], [1, 1, 0, 0]]
    assert graph.edge_type.tolist() == [0, 1, 0, 1]
    headed = read("city\tlink\tland\n" + text, columns=("city", "land"), edge_type="link")
    assert headed.edge_type.equal(graph.edge_type) and headed.edge_index.equal(graph.edge_index)


def test_wn18rr_keeps_its_triples(shared):
    path = shared / "data/graphs/wn18rr/test.txt"
    graph = read_edge_list(path, directed=True, columns=(0, 2), edge_type=1)
    assert (graph.num_edges, len(graph.edge_type_names)) == (3134, 11)


@pytest.mark.parametrize(
    "text",
    [
        "child,parent\ncat,MAMMAL\ndog,mammal\n",
        "parent_id;child_id\nMAMMAL;cat\nmammal;dog\n",
        "Exported by,Zoo\n\nchild,parent\ncat,MAMMAL\nchild,parent\ndog,mammal\n",
        "head,relation,tail\ncat,is_a,MAMMAL\ndog,is_a,mammal\n",
        "kind,group,weight\ncat,MAMMAL,1\ndog,mammal,2\n",
        ",child,parent\n,cat,MAMMAL\n,dog,mammal\n",
    ],
)
def test_the_row_under_a_header_is_an_edge(read, text):
    assert named_edges(read(text, directed=True)) == {("cat", "MAMMAL"), ("dog", "mammal")}


@settings(max_examples=50)
@given(
    names=st.lists(st.text('aé福,;|" ', max_size=4).map("N{}q".format), min_size=2, max_size=5),
    picks=st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=6),
    delimiter=st.sampled_from(" \t,;|"),
    header=st.booleans(),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_named_edges_are_read_rightly_or_refused(read, names, picks, delimiter, header, quoting):
    names = [" ".join(name.split()) for name in names]
    pairs = [(names[a % len(names)], names[b % len(names)]) for a, b in picks]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([("source", "target")] * header + pairs)
    expected = {(a, b) for a, b in pairs if a != b}
    stated = read(text.getvalue(), directed=True, delimiter=delimiter, header=header)
    assert named_edges(stated) == expected
    if delimiter == " " and not header and set(",;|") & set(text.getvalue()):
        return  # `New York;Oslo` is two names, by rule
    try:
        assert named_edges(read(text.getvalue(), directed=True)) == expected
    except InputError as error:
        assert not header and "line " in str(error)


PIECES = [*'012a ,;\t\n\n\n"#%.-', "source", "target", "1e+03", "\xa0", "NaN", "{", "}"]


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(PIECES), max_size=20).map("".join),
    st.sampled_from([None, True, False]),
)
def test_any_text_gives_a_valid_graph_or_an_input_error(read, text, header):
    try:
        graph = read(text, header=header)
    except InputError as error:
        assert "edges.txt" in str(error) and "\n" not in str(error)
    else:
        assert graph.validate() and len(set(graph.node_names)) == graph.num_nodes
