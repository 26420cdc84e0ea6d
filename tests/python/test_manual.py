"""The code of docs/python.md, and the package's reference."""

import numpy as np
import pytest
from support import DATA, FIXTURES, LABELS, MODEL, SAMPLES

import requant


def test_a_budget_in_a_metric_of_ones_own() -> None:
    model, calibration, validation = MODEL, SAMPLES, zip(DATA, LABELS, strict=True)

    def top1(outputs: list[np.ndarray], labels: list[np.ndarray]) -> float:
        return 100 * np.mean(np.concatenate(outputs).argmax(1) == labels)

    result = requant.quantize(model, calibration, scheme="w4a8", max_drop=0.5, metric=top1, data=validation)

    before, after = (requant.Session(each) for each in (model, result.model))
    figures = [top1([session.run(picture[None])[0] for picture in DATA], LABELS) for session in (before, after)]
    assert figures[1] >= figures[0] - 0.5


def test_a_stream_of_frames() -> None:
    model, frames = (
        requant.load(FIXTURES / "accumulate.onnx", set={"gain": 2}),
        np.load(FIXTURES / "steps.npy")[:, None],
    )

    session = requant.Session(model, carry={"next": "state"}, threads=2)
    outputs = [session.run(frame)[0] for frame in frames]

    assert np.array_equal(outputs, np.load(FIXTURES / "steps-accumulated.npy"))


@pytest.mark.filterwarnings("ignore:Cannot determine where")
def test_every_public_name_has_a_comment() -> None:
    public = pytest.importorskip("pdoc.doc").Module(requant).members.values()
    members = [member for each in public if each.kind == "class" for member in each.own_members]
    options = {member.name for member in members if "Options." in member.qualname and member.docstring}
    bare = [each.qualname for each in (*public, *members) if not each.docstring and not each.name.startswith("_")]
    assert [name for name in bare if name.partition("Options.")[2] not in options] == []
