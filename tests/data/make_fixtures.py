"""Writes the files in fixtures/ with NumPy itself, so that the reader is tested against the format's owner."""

import pickle
import zipfile
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent / "fixtures"
COUNTING = np.arange(24).reshape(2, 3, 4)
TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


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


if __name__ == "__main__":
    main()
