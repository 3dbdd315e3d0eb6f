import errno
import subprocess
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from lorentzgnn.io import InputError, files, read_text, write_atomically


@given(st.text("a1,\n€é℃µ福Н✅\x1b", min_size=1))
@example("14 ℃, 94 µm,€\n")
def test_unicode_is_never_taken_for_another_encoding(tmp_path, text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "t").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "t") == text


def test_windows_text_is_read_however_many_accents_it_has(tmp_path):
    (tmp_path / "t").write_bytes("1,Foë Mîsî-Baçfôbö €".encode("cp1252"))
    assert read_text(tmp_path / "t") == "1,Foë Mîsî-Baçfôbö €"


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"PK\3\4\0", "not a text file"), (b"\x81\x8d", "not a text file"), (b"a" * 11, "at most")],
)
def test_other_files_are_refused(tmp_path, monkeypatch, data, cause):
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 10)
    (tmp_path / "t").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path / "t")


def test_a_failed_write_names_the_file_and_loses_nothing(tmp_path):
    path = tmp_path / "t"
    path.write_text("old")
    with pytest.raises(OSError) as failure, write_atomically(path) as file:
        file.write("new")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (failure.value.errno, failure.value.filename) == (errno.ENOSPC, str(path))
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
    with pytest.raises(ValueError, match="mode"), write_atomically(path, "a"):
        pass


def test_reading_files_and_the_commands_help_do_not_wait_for_torch():
    code = "import sys, lorentzgnn.io, lorentzgnn_hypervd.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
