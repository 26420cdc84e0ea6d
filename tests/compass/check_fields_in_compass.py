"""Checks the fields that change the IR against Compass Optimizer's own forward.

Needs PyTorch, and a checkout of Arm-China/Compass_Optimizer on PYTHONPATH. For each case, requant and Compass each
quantize a small model with the same fields. Both programs then run both results. Integer IR must give the same codes,
and IR with float layers nearly the same numbers. requant's IR must also be about as near the float model as
Compass's, where Compass can make one.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from AIPUBuilder.Optimizer.tools import optimizer_main
from AIPUBuilder.Optimizer.tools.optimizer_forward import OptForward
from numpy.typing import NDArray

Array = NDArray[Any]
SAME_FLOATS_DB = 30
NEAR_FLOAT_MODEL_DB = 15
BEHIND_COMPASS_DB = 3


def spell(value: object) -> str:
    return str(value).replace(" ", "").replace("'", "")


class FloatModel:
    """Writes float IR with random weights. A layer has the name of its one top."""

    def __init__(self, header: str = "") -> None:
        self.header, self.sections, self.constants = header, list[str](), b""
        self.random = np.random.default_rng(0)
        self.samples: Array = np.zeros(0)

    def add(self, name: str, kind: str, bottoms: list[str], shape: list[int], **keys: object) -> None:
        lines = {"layer_id": len(self.sections), "layer_name": name, "layer_type": kind, "layer_bottom": bottoms}
        lines |= {"layer_top": [name], "layer_top_shape": [shape], "layer_top_type": ["float32"]}
        if kind == "Reshape":
            lines["shape"] = shape
        for key, value in keys.items():
            if isinstance(value, np.ndarray):
                data = value.astype("<f4").tobytes()
                lines |= {f"{key}_type": "float32", f"{key}_offset": len(self.constants), f"{key}_size": len(data)}
                lines[f"{key}_shape"] = list(value.shape)
                self.constants += data
            else:
                lines[key] = value
        self.sections.append("".join(f"{key}={spell(value)}\n" for key, value in lines.items()))

    def input(self, shape: list[int], **keys: object) -> None:
        self.add("x", "Input", [], shape, **keys)
        self.samples = self.random.normal(size=(16, *shape[1:])).astype(np.float32)

    def weighted(self, name: str, kind: str, bottom: str, shape: list[int], filters: list[int], **keys: object) -> None:
        weights = self.random.normal(size=(shape[-1], *filters)) / np.sqrt(np.prod(filters))
        biases = self.random.normal(size=shape[-1]) / 4
        keys = {"with_activation": "NONE", "num_output": shape[-1]} | keys
        self.add(name, kind, [bottom], shape, weights=weights, biases=biases, **keys)

    def save(self, folder: Path) -> None:
        header = f"model_name=m\nlayer_number={len(self.sections)}\n{self.header}"
        (folder / "m.txt").write_text("\n".join([header, *self.sections]))
        (folder / "m.bin").write_bytes(self.constants)
        np.save(folder / "samples.npy", self.samples)


def image_model() -> FloatModel:
    model = FloatModel()
    window: dict[str, object] = {f"{key}_{axis}": 1 for key in ("stride", "dilation") for axis in "xy"}
    window |= {f"pad_{side}": 1 for side in ("left", "right", "top", "bottom")} | {"kernel_x": 3, "kernel_y": 3}
    model.input([1, 4, 4, 4])
    model.weighted("first", "Convolution", "x", [1, 4, 4, 4], [3, 3, 4], group=1, with_activation="RELU6", **window)
    model.weighted("second", "Convolution", "first", [1, 4, 4, 4], [3, 3, 4], group=1, **window)
    model.add("sum", "Eltwise", ["first", "second"], [1, 4, 4, 4], method="ADD", with_activation="NONE")
    model.add("large", "Resize", ["sum"], [1, 8, 8, 4], method="BILINEAR", mode="HALF_PIXEL", ratio_x=2.0, ratio_y=2.0)
    model.add("flat", "Reshape", ["large"], [1, 256])
    model.weighted("logits", "FullyConnected", "flat", [1, 16], [256])
    model.add("y", "Softmax", ["logits"], [1, 16], axis=1)
    return model


def attention_model() -> FloatModel:
    model = FloatModel()
    model.input([1, 8, 64])
    model.add("rows", "Reshape", ["x"], [8, 64])
    for name in "qkv":
        model.weighted(f"{name}_rows", "FullyConnected", "rows", [8, 32], [64])
        model.add(f"{name}_split", "Reshape", [f"{name}_rows"], [1, 8, 2, 16])
        model.add(name, "Transpose", [f"{name}_split"], [1, 2, 8, 16], perm=[0, 2, 1, 3])
    model.add("product", "MatMul", ["q", "k"], [1, 2, 8, 8], trans_a=False, trans_b=True)
    model.add("factor", "Constant", [], [1], weights=np.array([0.25]))
    model.add("scores", "Mul", ["product", "factor"], [1, 2, 8, 8])
    model.add("shares", "Softmax", ["scores"], [1, 2, 8, 8], axis=3)
    model.add("y", "MatMul", ["shares", "v"], [1, 2, 8, 16], trans_a=False, trans_b=False)
    return model


def normalised_model() -> FloatModel:
    model = FloatModel()
    model.input([1, 32])
    model.weighted("first", "FullyConnected", "x", [1, 32], [32], with_activation="RELU")
    parameters = {"weights": model.random.uniform(0.5, 2, 32), "biases": model.random.normal(size=32) / 4}
    model.add("norm", "LayerNorm", ["first"], [1, 32], axis=[1], epsilon=1e-5, **parameters)
    model.add("curve", "Activation", ["norm"], [1, 32], method="TANH")
    model.add("gate", "Activation", ["curve"], [1, 32], method="SIGMOID")
    model.add("product", "Eltwise", ["curve", "gate"], [1, 32], method="MUL", with_activation="NONE")
    model.add("y", "Softmax", ["product"], [1, 32], axis=1)
    return model


def dynamic_model() -> FloatModel:
    model = FloatModel("dynamic_symbols=[N]\n")
    model.input([1, 4, 8], ds_output_shape=[[1, "N", 8]])
    model.add("rows", "Reshape", ["x"], [8, 4], ds_output_shape=[["2*N", 4]])
    model.weighted("mixed", "FullyConnected", "rows", [8, 6], [4], ds_output_shape=[["2*N", 6]])
    model.add("steps", "Reshape", ["mixed"], [1, 4, 12], ds_output_shape=[[1, "N", 12]])
    bounds = {"begin": [0, 1, 0], "end": [1, 4, 12], "strides": [1, 1, 1], "ds_end": [1, "N", 12]}
    model.add("y", "Slice", ["steps"], [1, 3, 12], ds_output_shape=[[1, "N-1", 12]], **bounds)
    return model


def index_model() -> FloatModel:
    model = FloatModel()
    model.input([1, 6])
    model.samples = model.random.integers(0, 1000, size=(16, 6)).astype(np.float32)
    model.add("table", "Constant", [], [1000, 4], weights=model.random.normal(size=(1000, 4)))
    model.add("y", "Gather", ["table", "x"], [1, 6, 4], axis=0, batch_dims=0)
    return model


BY_CHANNEL = "quantize_method_for_weight=per_channel_symmetric_restricted_range"
WIDE = "weight_bits=16 activation_bits=16 bias_bits=48"
BLOCKS = "weight_bits=4 weight_block_size=32 quantize_method_for_weight=per_block_"
CASES: dict[str, tuple[Callable[[], FloatModel], str]] = {
    "default": (image_model, ""),
    "multiplier-4": (image_model, "multiplier_bits=4"),
    "multiplier-15": (
        image_model,
        f"multiplier_bits=15 {BY_CHANNEL} quantize_method_for_activation=per_tensor_asymmetric",
    ),
    "multiplier-matmul": (attention_model, "multiplier_bits=12"),
    "own-shifts": (image_model, f"unify_shifts_for_aiff=false {BY_CHANNEL}"),
    "positive-shifts": (image_model, "force_shift_positive=true activation_bits=8&<[Eltwise]:16> multiplier_bits=6"),
    "early-shift": (image_model, f"{WIDE} {BY_CHANNEL} remain_shift=20"),
    "bias-16": (image_model, "bias_bits=16"),
    "bias-effective": (image_model, f"{WIDE} bias_effective_bits=16 bias_effective_bits_auto_adaption=true"),
    "compressed": (image_model, "optimize_wdc_for_x2=true"),
    "nearest": (image_model, "resize_degrade_to_nearest=true"),
    "softmax-powers": (image_model, "enable_pass_tune_op_softmax=[1,1][0]"),
    "softmax-fine-powers": (image_model, "enable_pass_tune_op_softmax=[1,10][0]"),
    "softmax-table": (image_model, "enable_pass_tune_op_softmax=[2,20][0]"),
    "casts": (image_model, "cast_dtypes_for_lib=true activation_bits=8&<{second}:16>"),
    "casts-wider": (normalised_model, "cast_dtypes_for_lib=true activation_bits=8&<{norm|gate|y}:16>"),
    "casts-narrower": (normalised_model, "cast_dtypes_for_lib=true activation_bits=16&<{norm|gate|y}:8>"),
    "casts-signs": (normalised_model, f"cast_dtypes_for_lib=true {WIDE}"),
    "casts-float": (
        image_model,
        "cast_dtypes_for_lib=true trigger_float_op=float16_preferred!&<{second}:float32_preferred!>",
    ),
    "float16": (image_model, "trigger_float_op=disable&<[(2,4)]:float16_preferred!>"),
    "bfloat16": (attention_model, "trigger_float_op=bfloat16_preferred!"),
    "weight-only": (attention_model, f"trigger_float_op=float16_act_int_wht! {BY_CHANNEL}"),
    "weight-only-mixed": (image_model, "trigger_float_op=disable&<[FullyConnected]:float32_act_int_wht!>"),
    "blocks": (attention_model, f"trigger_float_op=float16_act_int_wht! {BLOCKS}symmetric_restricted_range"),
    "blocks-asymmetric": (attention_model, f"trigger_float_op=float32_act_int_wht! {BLOCKS}asymmetric"),
    "blocks-gptq": (
        attention_model,
        f"trigger_float_op=float32_act_int_wht! {BLOCKS}asymmetric global_calibration=gptq_zy",
    ),
    "float8": (attention_model, f"trigger_float_op=float16_act_fp8e4m3fn_wht! {BY_CHANNEL}"),
    "float4": (attention_model, f"trigger_float_op=float16_act_fp4e2m1fn_wht! {BLOCKS}symmetric_restricted_range"),
    "attention": (attention_model, "enable_pass_scaled_dot_product_attention=true"),
    "attention-float": (
        attention_model,
        "enable_pass_scaled_dot_product_attention=true trigger_float_op=float32_preferred!",
    ),
    "dynamic": (dynamic_model, "enable_ds=true"),
    "pinned": (image_model, "enable_ds=true ds_output_shape_constant=disable&<[Resize]:all>"),
    "indices": (index_model, "set_qinvariant_for_start_nodes=0"),
}


def decibels(reference: Array, found: Array) -> float:
    expected, actual = reference.astype(np.float64).ravel(), found.astype(np.float64).ravel()
    noise = np.sum((expected - actual) ** 2)
    return float(10 * np.log10(np.sum(expected**2) / noise)) if noise > 0 else np.inf


class CompassRun:
    """An IR of one input and one output, in Compass."""

    def __init__(self, ir: Path) -> None:
        self.forward = OptForward(str(ir), str(ir.with_suffix(".bin")))
        graph = self.forward.graph
        self.input, self.output = graph.input_tensors[0], graph.output_tensors[0]
        self.input.pnode.quantized = False  # so that it takes codes
        self.is_integer = all("INT" in top.ir_dtype.name for layer in graph.nodes for top in layer.outputs)

    def stored(self, reals: Array) -> Array:
        if "INT" not in self.input.ir_dtype.name:
            return reals
        codes = np.rint(reals * float(self.input.scale) - float(self.input.zerop))
        return np.asarray(np.clip(codes, self.input.qmin, self.input.qmax), np.int32)

    def __call__(self, reals: Array) -> Array:
        return np.concatenate([self.forward.forward(self.stored(sample[None]))[0] for sample in reals]).astype(float)

    def reals(self, samples: Array) -> Array:
        return (self(samples) + float(self.output.zerop)) / float(self.output.scale)


class Checker:
    def __init__(self, program: Path, folder: Path, model: FloatModel, fields: str) -> None:
        self.program, self.folder, self.model = program, folder, model
        self.least_nearness: float = NEAR_FLOAT_MODEL_DB
        model.save(folder)
        lines = [f"graph={folder}/m.txt", f"bin={folder}/m.bin", "model_name=m", f"output_dir={folder}"]
        lines += ["dataset=NumpyDataset", f"calibration_data={folder}/samples.npy", *fields.split()]
        for author in ("ours", "theirs"):
            (folder / f"{author}.cfg").write_text("\n".join(["[Common]", *lines, f"out_ir_name={author}", ""]))

    def requant(self, *arguments: object) -> None:
        done = subprocess.run([self.program, *map(str, arguments)], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise ValueError(done.stderr.strip())

    def compare(self, ir: Path) -> str:
        compass, samples = CompassRun(ir), self.model.samples[:4]
        np.save(self.folder / "in.npy", compass.stored(samples))
        self.requant("run", ir, "--raw", "--input", self.folder / "in.npy", "-o", self.folder / "out.npy")
        likeness = decibels(compass(samples), np.load(self.folder / "out.npy"))
        if likeness < (np.inf if compass.is_integer else SAME_FLOATS_DB):
            raise ValueError(f"the two programs agree only to {likeness:.1f} dB")
        return "equal" if likeness == np.inf else f"agree to {likeness:.0f} dB"

    def nearness(self, ir: Path) -> float:
        """In Compass. A model with symbols gets inputs of another size than it declares."""
        samples = self.model.samples[:4]
        if "dynamic_symbols" in ir.read_text():
            samples = np.concatenate([samples, samples[:, :3]], axis=1)
        return decibels(CompassRun(self.folder / "m.txt")(samples), CompassRun(ir).reals(samples))

    def ours(self) -> str:
        self.requant("--cfg", self.folder / "ours.cfg")
        verdict, nearness = self.compare(self.folder / "ours.txt"), self.nearness(self.folder / "ours.txt")
        if nearness < self.least_nearness:
            raise ValueError(f"only {nearness:.1f} dB from float")
        return f"{verdict}, {nearness:.1f} dB from float"

    def theirs(self) -> str:
        sys.argv = ["aipuopt", "--cfg", str(self.folder / "theirs.cfg")]
        try:
            optimizer_main.main()
            nearness = self.nearness(self.folder / "theirs.txt")
        except (Exception, SystemExit) as failure:
            return f"skipped, since Compass fails with {failure!r}"
        self.least_nearness = nearness - BEHIND_COMPASS_DB
        return f"{self.compare(self.folder / 'theirs.txt')}, {nearness:.1f} dB from float"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the requant command")
    parser.add_argument("prefixes", nargs="*", default=[""], help="check only the cases whose names start so")
    parser.add_argument("--keep", type=Path, help="a folder for the files, which are otherwise deleted")
    arguments = parser.parse_args()

    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name, (make_model, fields) in CASES.items():
            if not name.startswith(tuple(arguments.prefixes)):
                continue
            folder = (arguments.keep or Path(scratch)).resolve() / name
            folder.mkdir(parents=True, exist_ok=True)
            checker = Checker(arguments.program.resolve(), folder, make_model(), fields)
            for check in (checker.theirs, checker.ours):
                try:
                    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                        verdict = check()
                except (Exception, SystemExit) as failure:  # Compass exits on what it cannot run
                    verdict = f"FAILED: {failure!r}"
                    failures += 1
                print(f"{name} ({check.__name__}): {verdict}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
