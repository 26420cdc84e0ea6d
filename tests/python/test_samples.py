"""However the same samples and the same model are handed over, the result is the command's."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import CalibrationDataReader
from support import MODEL, SAMPLES, onnx_model

import requant

BATCHES = [SAMPLES[:10], SAMPLES[10:20], SAMPLES[20:]]


class Reader(CalibrationDataReader):
    def __init__(self, feeds: list[dict[str, np.ndarray]]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


class OnlyDLPack:
    def __init__(self, array: np.ndarray) -> None:
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def in_one_buffer() -> Iterator[np.ndarray]:
    buffer = np.empty_like(SAMPLES[0])
    for sample in SAMPLES:
        buffer[...] = sample
        yield buffer


FORMS = {
    "array": lambda: SAMPLES,
    "whole inputs": lambda: SAMPLES[:, None],
    "big-endian doubles by columns": lambda: np.asfortranarray(SAMPLES, ">f8"),
    "dictionary": lambda: {"image": SAMPLES, "note": "other keys are left alone"},
    "DLPack": lambda: OnlyDLPack(SAMPLES),
    "list of samples": lambda: list(SAMPLES),
    "nested lists": lambda: SAMPLES.tolist(),
    "uneven batches": lambda: iter(BATCHES),
    "batches with labels and names": lambda: ([each, np.zeros(len(each)), ["a"] * len(each)] for each in BATCHES),
    "samples with labels": lambda: ((sample, 3) for sample in SAMPLES),
    "another name": lambda: ({"pixel_values": each, "labels": np.zeros(len(each))} for each in BATCHES),
    "one buffer": in_one_buffer,
    "reader": lambda: Reader([{"image": sample[None]} for sample in SAMPLES]),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_samples(form: str, commands_model: bytes) -> None:
    assert requant.quantize(MODEL, FORMS[form](), scheme="w8a8").model.to_bytes() == commands_model


def test_pytorch_loader(commands_model: bytes) -> None:
    torch = pytest.importorskip("torch")
    pairs = torch.utils.data.TensorDataset(torch.from_numpy(SAMPLES), torch.arange(len(SAMPLES)))
    learning = torch.from_numpy(SAMPLES).float().requires_grad_()
    for samples in (torch.utils.data.DataLoader(pairs, batch_size=7), pairs, learning):
        assert requant.quantize(MODEL, samples, scheme="w8a8").model.to_bytes() == commands_model


def test_forms_of_the_model(samples_file: Path, commands_model: bytes) -> None:
    for model in (str(MODEL), MODEL.read_bytes(), onnx.load(MODEL), requant.load(MODEL)):
        assert requant.quantize(model, samples_file, scheme="w8a8").model.to_bytes() == commands_model


def test_several_inputs_by_position_and_by_name() -> None:
    model = onnx_model("(float[n, 2] a, float[n, 2] b) => (float[n, 2] y) { y = Sub(a, b) }")
    a, b = np.random.default_rng(0).normal(size=(2, 16, 2)) * [[[1]], [[9]]]
    by_name = requant.quantize(model, {"b": b, "a": a}).model
    by_position = requant.quantize(model, [(a[:5], b[:5]), (a[5:], b[5:])]).model
    assert by_name.to_bytes() == by_position.to_bytes()
    assert requant.Session(by_name).run(a, b)[0] == pytest.approx(a - b, abs=0.5)

    with pytest.raises(requant.Error, match=r"item 0: there is no array for input 'b', only \['a', 'c'\]"):
        requant.quantize(model, [{"a": a, "c": b}])
    with pytest.raises(requant.Error, match="do not hold the same count of samples"):
        requant.quantize(model, {"a": a, "b": b[:3]})


def test_an_input_whose_first_axis_is_no_batch() -> None:
    waves = [np.sin(np.arange(length)) for length in (50, 60, 70)]
    sound = onnx_model("(float[length] x) => (float[length] y) { y = Relu(x) }")
    frames = onnx_model("(float[time, 10] x) => (float[time, 10] y) { y = Relu(x) }")
    for model, samples in ((sound, waves), (frames, Reader([{"x": wave.reshape(-1, 10)} for wave in waves]))):
        steps = []
        requant.calibrate(model, samples, progress=lambda *step, steps=steps: steps.append(step))
        assert steps[-1] == ("calibrating", 3, 3)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "the samples: there are none"),
        (SAMPLES.transpose(0, 2, 3, 1), r"\[24, 28, 28, 1\] does not fit input 'image'.*wants channels first"),
        ([SAMPLES, SAMPLES[..., :27]], r"item 1: the shape \[24, 1, 28, 27\] does not fit input 'image'"),
        (SAMPLES / 255, "sample 0: the value .* is fractional or out of range for uint8"),
        ([object()], "item 0: expected numbers for input 'image', but found object"),
        (np.zeros_like(SAMPLES), "nothing varies"),
    ],
)
def test_bad_samples(samples: object, message: str) -> None:
    with pytest.raises(requant.Error, match=message):
        requant.quantize(MODEL, samples)


def test_an_endless_loader_is_refused() -> None:
    batch = np.zeros((2**16, 1, 28, 28), np.uint8)
    with pytest.raises(requant.Error, match="fill the memory limit of 1073741824 bytes"):
        requant.quantize(MODEL, itertools.repeat(batch), memory_limit=1)
