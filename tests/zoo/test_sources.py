import pytest

from zoo.sources import read_implementation

FILES = {
    "mine.py": 'from . import _shared\nfrom ._more import x\nCODE = read("mine.cu")\n',
    "_shared.py": "from .parts.deep import y\n",
    "_more.py": "TABLE = 'table.bin'\n",
    "parts/deep.py": "",
    "mine.cu": '#include "common.cuh"\n',
    "common.cuh": '#include "mine.cu"\n',
    "table.bin": "data",
    "other.py": "",
}


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "parts").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path / "mine.py"


def version(path):
    return read_implementation("mine", path).source_hash


@pytest.mark.parametrize("name", FILES)
def test_the_version_follows_exactly_the_files_that_it_reaches(mine, name):
    before = version(mine)
    (mine.parent / name).write_text(FILES[name] + "\n")
    assert (version(mine) == before) is (name == "other.py")


def test_only_code_is_published(mine):
    assert set(read_implementation("mine", mine).source) == set(FILES) - {"table.bin", "other.py"}


def test_a_renamed_copy_with_other_line_ends_is_the_same_version(mine):
    copy = mine.with_name("copy.py")
    copy.write_bytes(mine.read_bytes().replace(b"\n", b"\r\n"))
    assert version(copy) == version(mine)


def test_a_sibling_named_by_its_suffix_alone(mine):
    mine.write_text('Path(__file__).with_suffix(".cu")')
    assert "mine.cu" in read_implementation("mine", mine).source


def test_nothing_outside_its_folder_is_read(mine):
    deep = mine.parent / "parts" / "deep.py"
    deep.write_text(f'"../other.py", "x/../../other.py", "{mine}"\nfrom .. import other')
    assert list(read_implementation("deep", deep).source) == ["deep.py"]


def test_a_file_that_is_not_even_text_still_gives_a_storable_source(mine):
    mine.write_bytes(b"def (\x00\xff")
    assert read_implementation("mine", mine).source == {"mine.py": "def (\ufffd\ufffd"}
