from pathlib import Path

import numpy as np
import pytest
from support import MODEL, SAMPLES, command


@pytest.fixture(autouse=True)
def own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def samples_file(tmp_path_factory: pytest.TempPathFactory) -> Path:
    file = tmp_path_factory.mktemp("samples") / "samples.npy"
    np.save(file, SAMPLES)
    return file


@pytest.fixture(scope="session")
def commands_model(samples_file: Path) -> bytes:
    """What the command makes of the samples at w8a8."""
    command("quantize", MODEL, "--calib", samples_file, "--scheme", "w8a8", "-o", samples_file.with_suffix(".rq"))
    return samples_file.with_suffix(".rq").read_bytes()
