"""Writes the files in fixtures/ with NumPy itself, so that the reader is tested against the format's owner."""

import io
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).parent / "fixtures"
COUNTING = np.arange(24).reshape(2, 3, 4)
TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def saved(contents: Any) -> bytes:
    file = io.BytesIO()
    np.save(file, contents)
    return file.getvalue()


def write_pickles() -> None:
    floats = COUNTING.astype("f4")
    arrays = {
        "x": floats,
        "fortran": np.asfortranarray(floats),
        "big": np.array([-2, 200], ">i2"),
        np.int64(7): [(1, 2.5), [np.uint8(3), True]],
        "lists": np.array([[[np.float32(x) for x in row] for row in plane] for plane in floats], dtype=object),
        "scalar": np.float32(2.5),
        "flags": [True, np.False_],
        "empty": np.zeros((0, 3), "u1"),
        "wide": [-1, 300, 70000, 2**40, -(2**40)],
        "words": np.array(["a", "ß語😀"]),
        "none": None,
    }
    ragged = np.array([np.arange(size, dtype="f4") for size in (1, 2, 3)], dtype=object)
    files = {f"protocol-{protocol}": pickle.dumps(arrays, protocol) for protocol in (2, 3, 4, 5)}
    files |= {
        "saved": saved(arrays),
        "ordered": saved(OrderedDict(arrays)),
        "numpy-1": files["protocol-3"].replace(b"numpy._core", b"numpy.core"),
        "ragged": saved(ragged),
        "records": saved({1: {"y": 8, "x": ragged[1]}, 0: {"x": ragged[0], "y": 9}}),
        "numbered": saved({2: 7, 0: 5, 1: 6}),
        "text": saved(arrays["words"]),
    }
    packed = {f"{name}/file": np.frombuffer(contents, "u1") for name, contents in files.items()}
    np.savez_compressed(FOLDER / "pickles.npz", allow_pickle=False, **packed)
    np.savez_compressed(FOLDER / "ragged.npz", x=ragged)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    np.save(FOLDER / "counting.npy", COUNTING.astype("<f4"))
    np.savez_compressed(FOLDER / "compressed.npz", x=COUNTING.astype("<f4"))

    layouts = {f"{name}-{code}": COUNTING.astype(order + code) for code in TYPES for name, order in ("l<", "b>")}
    layouts["fortran"] = np.asfortranarray(COUNTING.astype(">i2"))
    np.savez(FOLDER / "layouts.npz", allow_pickle=False, **layouts)
    with zipfile.ZipFile(FOLDER / "layouts.npz", "a") as archive:
        for version in (2, 3):
            with archive.open(f"version-{version}.npy", "w") as member:
                np.lib.format.write_array(member, COUNTING.astype("u1"), version=(version, 0))

    np.savez(
        FOLDER / "oddities.npz",
        flags=np.array([True, False, True]),
        scalar=np.float32(2.5),
        strings=np.array(["cat.jpg"]),
        objects=np.array([[1], [1, 2]], dtype=object),
        complex=np.array([1j]),
        records=np.zeros(1, dtype=[("a", "f4")]),
    )
    (FOLDER / "pickle.npy").write_bytes(pickle.dumps([1, 2]))
    write_pickles()


if __name__ == "__main__":
    main()
