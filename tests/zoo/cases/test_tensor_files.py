import json

import ml_dtypes
import numpy as np
import pytest

from zoo.cases.case_data import make_array
from zoo.cases.case_file import load_cases
from zoo.errors import InputError

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3) / 4
CODES = {"float32": "F32", "bfloat16": "BF16", "float8_e4m3fn": "F8_E4M3", "int64": "I64"}


def save_safetensors(path, **arrays):
    header, start = {"__metadata__": {"format": "pt"}}, 0
    for name, array in arrays.items():
        offsets = [start, start := start + array.nbytes]
        header[name] = {
            "dtype": CODES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": offsets,
        }
    text = json.dumps(header).encode()
    content = b"".join(array.tobytes() for array in arrays.values())
    path.write_bytes(len(text).to_bytes(8, "little") + text + content)


def case_of(folder, dtype="float32", shape=(2, 3), **data):
    x = {"dtype": dtype, "shape": shape, "data": {"kind": "file", **data}}
    case = {"name": "real", "inputs": {"x": x}, "outputs": {"y": {"dtype": dtype, "shape": [1]}}}
    (folder / "cases.json").write_text(json.dumps({"cases": [case]}))
    return load_cases(folder / "cases.json")[0]


def read(case):
    return make_array(case.signature.inputs["x"], case.data["x"], folder=case.folder)


@pytest.mark.parametrize(
    "dtype", [np.float32, np.int64, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
)
def test_either_format_gives_the_same_tensor_and_fingerprint(tmp_path, dtype):
    array = VALUES.astype(dtype)
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/x.npy", array)
    save_safetensors(
        tmp_path / "two.safetensors", other=VALUES.astype(ml_dtypes.float8_e4m3fn)[0], x=array
    )
    save_safetensors(tmp_path / "one.safetensors", any=array)
    places = [
        {"path": "data/x.npy"},
        {"path": "two.safetensors", "key": "x"},
        {"path": "one.safetensors"},
    ]
    cases = [case_of(tmp_path, array.dtype.name, **place) for place in places]
    assert {(read(case).dtype, read(case).tobytes()) for case in cases} == {
        (array.dtype, array.tobytes())
    }
    assert len({case.fingerprint for case in cases}) == 1


def test_the_fingerprint_follows_the_values_and_not_their_order_in_the_file(tmp_path):
    def saved(array):
        np.save(tmp_path / "x.npy", array)
        case = case_of(tmp_path, path="x.npy")
        return case.fingerprint, read(case).tolist()

    assert saved(VALUES) == saved(np.asfortranarray(VALUES)) == saved(VALUES.astype(">f4"))
    assert saved(VALUES)[0] != saved(VALUES + 1)[0]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"path": "absent.npy"}, 'path: there is no file "absent.npy"'),
        ({"path": "../outside.npy"}, "is outside the case file's folder"),
        ({"path": "link.npy"}, "is outside the case file's folder"),
        ({"path": "x.pt"}, "is neither a .safetensors nor a .npy file"),
        ({"path": "x.npy", "key": "x"}, "key: is for .safetensors"),
        (
            {"path": "x.npy", "shape": [3, 2]},
            r"holds float32\[2, 3\], but the case says float32\[3, 2\]",
        ),
        ({"path": "x.npy", "dtype": "int32"}, "but the case says int32"),
        ({"path": "objects.npy"}, "is not a .npy file"),
        ({"path": "pointer.safetensors"}, "run git lfs pull"),
        ({"path": "x.safetensors"}, "key: is required; its tensors: a, b"),
        ({"path": "x.safetensors", "key": "c"}, '"c" is not in the file; its tensors: a, b'),
    ],
)
def test_a_fault_names_its_case_and_cause(tmp_path, given, words):
    (folder := tmp_path / "kernel").mkdir()
    for path in (tmp_path / "outside.npy", folder / "x.npy"):
        np.save(path, VALUES)
    np.save(folder / "objects.npy", np.array([{}, []], dtype=object))
    (folder / "link.npy").symlink_to(tmp_path / "outside.npy")
    (folder / "x.pt").write_bytes(b"PK")
    (folder / "pointer.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    save_safetensors(folder / "x.safetensors", a=VALUES, b=VALUES)
    with pytest.raises(InputError, match=f'case "real": inputs.x.data.*{words}'):
        case_of(folder, **given)


@pytest.mark.parametrize("name", ["x.npy", "x.safetensors"])
def test_a_file_that_is_cut_anywhere_is_refused(tmp_path, name):
    np.save(tmp_path / "x.npy", VALUES)
    save_safetensors(tmp_path / "x.safetensors", x=VALUES)
    whole = (tmp_path / name).read_bytes()
    for length in range(0, len(whole), 7):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(InputError, match="is cut short or is not"):
            case_of(tmp_path, path=name)
