import numpy as np
import pytest

from lorentzgnn.compare.node_tables import read_features, read_labels
from lorentzgnn.io import InputError

NUMBERS = ["0", "1", "2"]


def saved(folder, content):
    if isinstance(content, str):
        (path := folder / "table.csv").write_bytes(content.encode())
    else:
        np.save(path := folder / "table.npy", content)
    return path


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("0,0.5,1\n1,2,0\n2,3,4\n", NUMBERS),
        ("id,a,b\r\n\r\n2.0,3,4\r\n0.0,0.5,TRUE\r\n1.0,2,FALSE\r\n7,7,7\r\n", NUMBERS),
        (",id,a,b\n0,2,3,4\n1,0,0.5,1\n2,1,2,0\n", NUMBERS),
        (",0,1\n0,0.5,1\n1,2,0\n2,3,4\n", NUMBERS),
        ("My nodes\n\nName;a;b\nx y;0,5;1\nz;2;0\nName2;3;4\n", ["x y", "z", "Name2"]),
        ("id\ta\tb\nid\t0.5\t1\nx\t2\t0\ny\t3\t4\n", ["id", "x", "y"]),
        ("a,b,node\n0.5,1,x\n2,0,y\n3,4,z\n", ["x", "y", "z"]),
        (np.array([[0.5, 1], [2, 0], [3, 4]], np.float32), NUMBERS),
    ],
)
def test_features_as_people_save_them(tmp_path, content, names):
    assert read_features(saved(tmp_path, content), names).tolist() == [[0.5, 1], [2, 0], [3, 4]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no row starts with the name of a node"),
        ("0,1\n1,2\n", "no row for 1 node.*'2'"),
        ("0,1\n1,2\n2,3\n1,4\n", "line 4: a second, different row"),
        ("0,1,5\n1,2\n2,3,5\n", "line 2: a feature must be a finite number"),
        ("0,1\n1,nan\n2,3\n", "line 2: a feature must be a finite number"),
        ("0\n1\n2\n", "no column of values"),
        (np.ones((4, 2)), "has 4 rows, but the graph has 3"),
        (np.array([1, np.inf, 0]), "row 1 holds"),
        (np.array([print, 1, 2]), "not a whole .npy file"),
    ],
)
def test_bad_features_are_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"table.*{cause}"):
        read_features(saved(tmp_path, content), NUMBERS)


@pytest.mark.parametrize(
    "content",
    [
        "node,label\n0,cat\n1,Dog\n2,dog\n3,CAT\n4,\n",
        "0 1\n1 2\n2 2.0\n3 1\n",
        "id,year,Class\n0,1999,a\n1,2000,b\n2,1999,b\n3,2001,a\n4,2001,N/A\n",
        "label,id\n0,0\n1,1\n1,2\n0,3\n",
        np.array([0, 2, 2, 0, -1]),
        np.array([-1, 1, 1, -1, np.nan]),
        np.array([[1, 0], [0, 1], [0, 1], [1, 0], [0, 0]]),
    ],
)
def test_labels_as_people_save_them(tmp_path, content):
    assert read_labels(saved(tmp_path, content), list("01234")).tolist() == [0, 1, 1, 0, -1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (np.array([0.1, 0.2, 0.3, 0.4, 0.5]), "5 different labels"),
        (np.zeros(5), "at least two classes"),
        (np.array([-1, 0, 1, 1, 0]), "may be a class or stand for no label"),
        ("0,a\n1,a\n2,a.\n3,a\n", "may be one label"),
        ("0,a,b\n1,a,c\n", "title one of them 'label'"),
    ],
)
def test_bad_labels_are_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(saved(tmp_path, content), list("01234"))
