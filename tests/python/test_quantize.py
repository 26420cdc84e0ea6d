"""Options, budgets, results and long work."""

import html
import json
import locale
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import DATA, FIXTURES, LABELS, MODEL, SAMPLES, command

import requant


@pytest.mark.parametrize(
    ("subcommand", "options", "only_there", "only_here"),
    [
        ("quantize", requant.QuantizeOptions, {"calib"}, {"score"}),
        ("finetune", requant.FinetuneOptions, {"data"}, set()),
        ("calibrate", requant.CalibrateOptions, {"calib"}, set()),
    ],
)
def test_the_options_are_the_commands(subcommand: str, options: type, only_there: set, only_here: set) -> None:
    listed = re.findall(r"^ +(?:-\w, *)?--([\w-]+)", command(subcommand, "--help"), re.MULTILINE)
    names = {name.replace("-", "_") for name in listed} - {"help"}
    assert names - only_there == options.__optional_keys__ - only_here


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, ""),
        (
            {"scheme": "w4a8", "layer": {"*linear": "w8", "Conv": "a16"}, "power_of_two": True, "integer_only": False},
            "--scheme w4a8 --layer *linear=w8 --layer Conv=a16 --power-of-two",
        ),
        (
            {"scheme": "w6a8", "refine": ["equalise", "gptq"], "calibration": "percentile:99.9", "seed": None},
            "--scheme w6a8 --refine equalise,gptq --calibration percentile:99.9",
        ),
        ({"min_sqnr": np.float32(30), "max_bytes": "1MB", "threads": 2}, "--min-sqnr 30 --max-bytes 1MB"),
    ],
)
def test_options_give_the_commands_bits(options: dict, words: str, samples_file: Path) -> None:
    printed = command("quantize", MODEL, "--calib", samples_file, "-o", "model.rq", *words.split())
    result = requant.quantize(MODEL, SAMPLES, **options)
    assert result.model.to_bytes() == Path("model.rq").read_bytes()
    assert str(result).splitlines() == [line for line in printed.splitlines() if not line.startswith(("wrote", "size"))]
    assert f"{result.sqnr_db:.1f} dB" in printed


@pytest.mark.parametrize(("target", "name"), [("litert", "model.tflite"), ("tensorrt", "model.onnx")])
def test_a_result_is_saved_for_its_target(target: str, name: str, samples_file: Path) -> None:
    command("quantize", MODEL, "--calib", samples_file, "--scheme", "w8a8", "--target", target, "-o", "its-" + name)
    requant.quantize(MODEL, SAMPLES, scheme="w8a8", target=target).save(name)
    assert Path(name).read_bytes() == Path("its-" + name).read_bytes()


def test_pictures_and_constants() -> None:
    model, pictures = FIXTURES / "copy.onnx", FIXTURES / "ramp.png"
    command("quantize", model, "--calib", pictures, "--crop", "2x4", "--mean=-1,2,3", "-o", "pictures.rq")
    assert requant.quantize(model, pictures, crop=(2, 4), mean=np.array([-1, 2, 3])).model.to_bytes() == (
        Path("pictures.rq").read_bytes()
    )

    model, steps = FIXTURES / "accumulate.onnx", FIXTURES / "steps.npy"
    command("quantize", model, "--calib", steps, "--set", "gain=2.5", "--carry", "next=state", "-o", "steps.rq")
    result = requant.quantize(model, np.load(steps), set={"gain": 2.5}, carry={"next": "state"})
    assert result.model.to_bytes() == Path("steps.rq").read_bytes()


def test_a_decimal_comma_in_the_programs_locale(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    def quantized() -> bytes:
        options = {"set": {"gain": 2.5}, "carry": {"next": "state"}, "min_sqnr": 20.5}
        return requant.quantize(FIXTURES / "accumulate.onnx", FIXTURES / "steps.npy", **options).model.to_bytes()

    if not Path("/usr/share/i18n/locales/de_DE").exists():
        pytest.skip("Debian's package locales is missing")
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "comma"], check=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    expected = quantized()
    locale.setlocale(locale.LC_NUMERIC, "comma")
    try:
        assert quantized() == expected
        assert locale.str(0.5) == "0,5"
    finally:
        locale.setlocale(locale.LC_NUMERIC, "C")


@pytest.mark.filterwarnings("ignore:the result is poor")
def test_a_budget_takes_labels_and_metrics_in_any_form(samples_file: Path) -> None:
    def top1(outputs: list[np.ndarray], labels: list[np.ndarray]) -> float:
        return 100 * np.mean(np.concatenate(outputs).argmax(1) == labels)

    def score(session: requant.Session) -> float:
        return top1([session.run(picture[None])[0] for picture in DATA], list(LABELS))

    np.save("data.npy", DATA)
    np.save("labels.npy", LABELS)
    budget = ["--max-drop", 2, "--data", "data.npy", "--labels", "labels.npy"]
    command("quantize", MODEL, "--calib", samples_file, "--scheme", "w2a8", *budget, "-o", "model.rq")
    assert Path("model.rq").read_bytes() != requant.quantize(MODEL, SAMPLES, scheme="w2a8").model.to_bytes()
    for options in (
        {"data": DATA, "labels": LABELS},
        {"data": "data.npy", "labels": LABELS, "metric": "top1"},
        {"data": DATA, "labels": "labels.npy"},
        {"data": zip(DATA, LABELS, strict=True), "metric": top1},
        {"score": score},
    ):
        result = requant.quantize(MODEL, SAMPLES, scheme="w2a8", max_drop=2, **options)
        assert result.model.to_bytes() == Path("model.rq").read_bytes(), list(options)


def test_a_metric_without_labels_gets_the_float_outputs() -> None:
    seen = []
    requant.quantize(MODEL, SAMPLES, scheme="w8a8", max_drop=1, metric=lambda *lists: seen.append(lists) or 0)
    assert seen[-1][1][5] == pytest.approx(requant.Session(MODEL).run(SAMPLES[5:6])[0])


def test_finetuning_takes_a_loaders_labels() -> None:
    np.save("data.npy", DATA[:16])
    np.save("labels.npy", LABELS[:16])
    words = ["--data", "data.npy", "--labels", "labels.npy", "--scheme", "w3a8", "--epochs", 1]
    command("finetune", MODEL, *words, "-o", "model.rq")
    result = requant.finetune(MODEL, [(DATA[:8], LABELS[:8]), (DATA[8:16], LABELS[8:16])], scheme="w3a8", epochs=1)
    assert result.model.to_bytes() == Path("model.rq").read_bytes()


def test_shards_of_statistics(commands_model: bytes) -> None:
    second = requant.calibrate(MODEL, SAMPLES, shard="2/2")
    requant.calibrate(MODEL, SAMPLES, shard="1/2", output="first.rqs")
    with pytest.warns(requant.QuantizationWarning, match="the result was not checked") as caught:
        result = requant.quantize(MODEL, stats=[second, "first.rqs"], scheme="w8a8")
    assert caught[0].filename == __file__
    assert result.model.to_bytes() == commands_model
    assert "There is no report" in result._repr_html_()
    with pytest.raises(requant.Error, match="is missing"):
        requant.quantize(MODEL, stats=second, scheme="w8a8")


def test_reports() -> None:
    shutil.copy(MODEL, '"><b>.onnx')
    result = requant.quantize('"><b>.onnx', SAMPLES, scheme="w8a8", report="report.json")
    assert {layer.name for layer in result.layers} & set(re.findall(r"\w+", Path("report.json").read_text()))
    assert json.loads(Path("report.json").read_text())["samples"] == 8

    page = html.unescape(
        re.fullmatch('<div><iframe [^<>]* srcdoc="([^"<>]*)"></iframe></div>', result._repr_html_())[1]
    )
    assert result.layers[0].name in page
    assert "&lt;b&gt;.onnx" in page


def test_the_float_model_is_never_replaced(monkeypatch: pytest.MonkeyPatch) -> None:
    original = Path(shutil.copy(MODEL, "model.onnx")).absolute()
    for model in ("model.onnx", requant.load("model.onnx")):
        with pytest.raises(requant.Error, match="which is an input"):
            requant.quantize(model, SAMPLES, output="model.onnx")
    result = requant.quantize("model.onnx", SAMPLES, scheme="w8a8")
    monkeypatch.chdir("..")
    with pytest.raises(requant.Error, match="which is an input"):
        result.save(original)
    assert original.read_bytes() == MODEL.read_bytes()


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"shceme": "w8a8"}, TypeError, "unexpected keyword argument 'shceme'"),
        ({"scheme": "w99"}, requant.UsageError, "--scheme: .*w99"),
        ({"threads": 0}, ValueError, "--threads"),
        ({"metric": len}, requant.UsageError, "serve --max-drop"),
        ({"score": len, "metric": "top1", "max_drop": 1}, requant.UsageError, "takes the place of --metric"),
        ({"mean": 128}, requant.UsageError, "apply to pictures"),
        ({"output": "absent/model.rq"}, requant.Error, "absent/model.rq"),
        ({"max_drop": 1, "metric": lambda *_: 1 / 0}, ZeroDivisionError, "division by zero"),
    ],
)
def test_errors(options: dict, kind: type, message: str) -> None:
    with pytest.raises(kind, match=message):
        requant.quantize(MODEL, SAMPLES, **options)


@pytest.mark.parametrize("stage", ["reading", "calibrating", "judging", "refining layers"])
def test_ctrl_c_stops_any_stage(stage: str, commands_model: bytes) -> None:
    stages = []

    def press_ctrl_c(current: str, done: int, total: int) -> None:
        stages.append(current)
        if current == stage:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        requant.quantize(MODEL, list(SAMPLES), refine="gptq", output="model.rq", progress=press_ctrl_c)
    assert stages.count(stage) == 1
    assert not os.listdir()
    assert requant.quantize(MODEL, SAMPLES, scheme="w8a8").model.to_bytes() == commands_model


def test_progress_is_shown_only_where_it_is_wanted(
    capfd: pytest.CaptureFixture, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr("time.monotonic", iter(range(10**6)).__next__)
    requant.quantize(MODEL, SAMPLES, scheme="w8a8")
    assert capfd.readouterr() == ("", "")
    requant.quantize(MODEL, SAMPLES, scheme="w8a8", progress=True)
    shown = capfd.readouterr().err
    assert f"\rcalibrating [{'#' * 15}{'.' * 15}] 12/24" in shown
    assert shown.endswith(" \r")
