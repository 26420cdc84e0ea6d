"""Models, sessions and decoders."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from support import DATA, FIXTURES, MODEL, SAMPLES, command, onnx_model, rarest_token_model

import requant


def test_a_session_gives_the_commands_bits(commands_model: bytes) -> None:
    Path("model.rq").write_bytes(commands_model)
    np.save("data.npy", DATA)
    command("run", "model.rq", "--input", "data.npy", "-o", "outputs.npy")
    for options in ({}, {"threads": 2}, {"isa": requant.isas()[-1]}):
        session = requant.Session(commands_model, **options)
        with ThreadPoolExecutor(4) as pool:  # each output is also held past the runs that follow it
            outputs = [each[0] for each in pool.map(session.run, DATA[:, None])]
        assert np.array_equal(outputs, np.load("outputs.npy"))


def test_other_threads_go_on_during_a_run() -> None:
    session = requant.Session(onnx_model("(float[256, 256] x) => (float[256, 256] y) { y = MatMul(x, x) }"))
    numbers = np.ones((256, 256), np.float32)
    may_go, has_gone = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: may_go.wait() and has_gone.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that this thread has to give the interpreter's lock up by itself
    try:
        other.start()
        may_go.set()
        assert any(session.run(numbers) and has_gone.is_set() for _ in range(10_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_float_model_agrees_with_onnx_runtime() -> None:
    expected = onnxruntime.InferenceSession(MODEL).run(None, {"image": DATA[:1]})[0]
    assert requant.Session(MODEL).run({"image": DATA[:1]})[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "name", ["float", "double", "float16", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "bool"]
)
def test_types_and_shapes(name: str) -> None:
    session = requant.Session(onnx_model(f"({name}[a, b] x) => ({name}[b, a] y) {{ y = Transpose(x) }}"))
    numbers = np.arange(12).reshape(3, 4).astype(session.model.inputs[0].dtype)
    unaligned = np.frombuffer(b"." + numbers.tobytes(), numbers.dtype, offset=1).reshape(3, 4)
    for given in (numbers, numbers[::-1, ::2], numbers[:0], unaligned):
        (output,) = session.run(given)
        assert output.dtype == numbers.dtype
        assert output.flags.writeable
        assert np.array_equal(output, given.T)


def test_pytorch_tensors() -> None:
    torch = pytest.importorskip("torch")
    session = requant.Session(FIXTURES / "negate.onnx")
    output = torch.from_dlpack(session.run(torch.tensor([[1.0], [2.0]], requires_grad=True).T)[0])
    assert output.tolist() == [[-1, -2]]


def test_raw_codes(commands_model: bytes) -> None:
    raw = requant.Session(commands_model, raw=True)
    (info,) = raw.model.outputs
    codes = raw.run(DATA[:1])[0]
    assert codes.dtype == info.dtype
    real = requant.Session(commands_model).run(DATA[:1])[0]
    assert info.scale * (codes.astype(int) - info.zero_point) == pytest.approx(real, abs=1e-5)


def test_carried_state() -> None:
    session = requant.Session(FIXTURES / "accumulate.onnx", set={"gain": 2}, carry={"next": "state"})
    assert [session.run([[step, 1]])[0].tolist() for step in (1, 2)] == [[[2, 2]], [[6, 4]]]
    session.reset()
    assert session.run({"x": [[5, 1]], "state": [[10, 0]]})[0].tolist() == [[30, 2]]


def test_a_stream() -> None:
    clips = onnx_model("""(float[1, 1, 8] x) => (float[1, 1, 8] y) <float[1, 1, 2] w = {10, 1}> {
        y = Conv <pads = [1, 0]> (x, w) }""")
    session = requant.Session(requant.load(clips).streaming_form())
    assert [session.run([[[frame]]])[0].item() for frame in (1, 2, 3)] == [1, 12, 23]
    session.reset()
    assert session.run([[[4]]])[0].item() == 4


def test_a_decoder_keeps_its_cache() -> None:
    decoder = requant.Decoder(rarest_token_model(), capacity=2)
    assert decoder.run([[0, 0, 1]])[0].tolist() == [[[-1.25, -0.5, 0.25, 0]]]
    assert decoder.run([[2]])[0].tolist() == [[[-1.25, -0.5, -0.75, 0]]]
    assert decoder.length == 4
    decoder.reset()
    assert decoder.run([[3]])[0].tolist() == [[[0.75, 0.5, 0.25, -1]]]
    with pytest.raises(requant.Error, match="the model has no cache"):
        requant.Decoder(MODEL)


@pytest.mark.parametrize(
    ("inputs", "kind", "message"),
    [
        ((), requant.Error, r"there are 0 arrays for the inputs \['image'\]"),
        (({"picture": DATA[:1]},), requant.Error, "no input 'picture'"),
        (({},), requant.Error, "there is no array for input 'image'"),
        ((DATA[:2],), requant.Error, r"the shape \[2, 1, 28, 28\] does not fit input 'image'"),
        ((DATA[:1] + 0.5,), requant.Error, "fractional or out of range for uint8"),
        (("text",), TypeError, "expected an array of numbers"),
    ],
)
def test_bad_inputs(inputs: tuple, kind: type, message: str) -> None:
    with pytest.raises(kind, match=message):
        requant.Session(MODEL).run(*inputs)


def test_what_a_model_tells(commands_model: bytes) -> None:
    assert requant.load(FIXTURES / "negate.onnx").inputs == [requant.TensorInfo("x", "float32", (1, None), None, None)]
    in_float, in_integers = requant.load(MODEL), requant.load(commands_model)
    assert in_float.float_nodes and not in_integers.float_nodes
    assert 3.5 < in_float.weight_bytes / in_integers.weight_bytes < 4


def test_a_pickled_model_keeps_its_target() -> None:
    model = requant.quantize(MODEL, SAMPLES, scheme="w8a8", target="tensorrt").model
    model.save("first.onnx")
    pickle.loads(pickle.dumps(model)).save("second.onnx")
    assert Path("first.onnx").read_bytes() == Path("second.onnx").read_bytes()


@pytest.mark.parametrize("name", ["model.rq", "model.onnx", "model.tflite", "model.circle"])
def test_bytes_give_what_their_file_gives(name: str) -> None:
    requant.quantize(MODEL, SAMPLES, scheme="w8a8", output=name)
    contents = Path(name).read_bytes()
    assert requant.load(contents).to_bytes() == requant.load(name).to_bytes()
    for length in (0, 3, len(contents) // 2):
        with pytest.raises(requant.Error, match=r"^the model: "):
            requant.load(contents[:length])


def test_bytes_cannot_name_a_file() -> None:
    onnx.save(onnx.load(MODEL), "model.onnx", save_as_external_data=True, location="weights.data")
    assert requant.load("model.onnx").to_bytes() == requant.load(MODEL).to_bytes()
    with pytest.raises(requant.Error, match=r"weights\.data, so the model has to be read by its path"):
        requant.load(Path("model.onnx").read_bytes())
