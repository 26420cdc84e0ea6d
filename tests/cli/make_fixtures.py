"""Writes the tiny models, samples, pictures, sounds and expected results in fixtures/, with ONNX, NumPy and Pillow."""

import wave
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from PIL import Image, ImageOps

FOLDER = Path(__file__).parent / "fixtures"
ORIENTATION_TAG = 0x112

MODELS = {
    "accumulate": """(float[1, 2] x, float[1, 2] state, float gain) => (float[1, 2] y, float[1, 2] next) {
        next = Add(x, state)
        y = Mul(next, gain)
    }""",
    "copy": "(float[1, 3, height, width] image) => (float[1, 3, height, width] y) { y = Identity(image) }",
    "copy-2x2-channels-last": "(uint8[1, 2, 2, 3] image) => (uint8[1, 2, 2, 3] y) { y = Identity(image) }",
    "negate": "(float[1, length] x) => (float[1, length] y) { y = Neg(x) }",
    "colour": """(float[1, 3, 1, 1] image) => (float[1, 3] scores) { scores = Flatten(image) }""",
    "cache": """(float[batch, 1] x, float[batch, steps] past_a) => (float[batch, 1] y, float[batch, more] present_a) {
        present_a = Concat <axis = 1> (past_a, x)
        y = ReduceMean <axes = [1]> (present_a)
    }""",
}


def write_models() -> None:
    for name, graph in MODELS.items():
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> main {graph}')
        onnx.save(model, FOLDER / f"{name}.onnx")


def write_stream() -> None:
    steps = np.array([[1, 2], [3, -4], [-5, 6]], np.float32)
    np.save(FOLDER / "steps.npy", steps)
    np.save(FOLDER / "steps-accumulated.npy", 2 * steps.cumsum(0)[:, None])
    np.save(FOLDER / "steps-labels.npy", np.array([1, 0, 0]))


def write_pictures() -> None:
    pixels = (np.arange(4 * 6 * 3).reshape(4, 6, 3) * 3).astype(np.uint8)
    Image.fromarray(pixels).save(FOLDER / "ramp.png")
    centre = pixels[1:3, 2:4]
    normalised = ((centre[..., ::-1] - np.array([1, 2, 3])) / np.array([2, 4, 8])).astype(np.float32)
    np.save(FOLDER / "ramp-normalised.npy", np.ascontiguousarray(normalised.transpose(2, 0, 1)[None, None]))
    np.save(FOLDER / "ramp-centre.npy", centre[None, None])

    # With margins of 3 and 5, torchvision starts at round(1.5) = 2 and at round(2.5) = 2.
    Image.fromarray(pixels).save(FOLDER / "ramp.bmp")
    np.save(FOLDER / "ramp-pixel.npy", pixels[2, 2].astype(np.float32).reshape(1, 1, 3, 1, 1))
    for name, primary in (("red.png", (9, 0, 0)), ("green.bmp", (0, 9, 0)), ("blue.png", (0, 0, 9))):
        Image.new("RGB", (1, 1), primary).save(FOLDER / name)
    (FOLDER / "cut.bmp").write_bytes((FOLDER / "ramp.bmp").read_bytes()[:-8])

    # Flat grey blocks of 8 x 8 survive JPEG exactly, whichever decoder reads them.
    blocks = Image.fromarray(np.kron(np.array([[0, 80], [160, 240]], np.uint8), np.ones((8, 8), np.uint8)))
    (FOLDER / "turned").mkdir(exist_ok=True)
    corners = []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[ORIENTATION_TAG] = orientation
        path = FOLDER / "turned" / f"{orientation}.JPG"
        blocks.save(path, quality=100, optimize=True, exif=exif)
        with Image.open(path) as stored:
            corners.append(np.asarray(ImageOps.exif_transpose(stored).convert("RGB"))[None, 7:9, 7:9])
    np.save(FOLDER / "turned-centres.npy", np.stack(corners))

    Image.new("RGB", (9, 5), (10, 20, 30)).save(FOLDER / "flat.png")
    colour = np.array([10, 20, 30], np.float32).reshape(3, 1, 1)
    np.save(FOLDER / "flat-resized.npy", np.full((1, 1, 3, 3, 5), colour))


def write_sounds() -> None:
    pulses = np.array([[-32768, -32768], [16384, 0], [8192, 24576]], "<i2")
    for name, frames, rate in (
        ("stereo.wav", pulses, 16000),
        ("short.wav", pulses[:2, :1], 16000),
        ("slow.wav", pulses, 8000),
    ):
        with wave.open(str(FOLDER / name), "wb") as file:
            file.setparams((frames.shape[1], 2, rate, 0, "NONE", ""))
            file.writeframes(frames.tobytes())
    np.save(FOLDER / "stereo-negated.npy", np.array([[[1, -0.25, -0.5]]], np.float32))


def write_arrays() -> None:
    np.save(FOLDER / "numbers.npy", np.array([[3], [5], [10]], np.float32))
    np.save(FOLDER / "numbers-means.npy", np.array([[[3]], [[4]], [[6]]], np.float32))
    np.save(FOLDER / "steps-loud.npy", 255 * np.load(FOLDER / "steps.npy"))
    np.save(FOLDER / "steps-nan.npy", np.array([[1, 2], [3, np.nan]], np.float32))
    np.save(FOLDER / "one-hot.npy", np.eye(3, dtype=np.float32)[[0, 2, 2]])
    pickled = {"image": np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1), "labels": [0, 2, 2], "note": "three colours"}
    np.save(FOLDER / "pickled.npy", np.array(pickled))
    np.save(FOLDER / "lines.npy", ["", "0", "x"])


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write_models()
    write_stream()
    write_pictures()
    write_sounds()
    write_arrays()
