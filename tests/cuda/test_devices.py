"""Choosing a device, on machines that are played by a stand-in for CuPy."""

import json
import pickle
import subprocess
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import array_api_compat
import numpy as np
import pytest
from emulated_cupy import SMALL_CARD, CudaError, CuPy, Device
from emulated_kernels import require_tools
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from xnn import MLPClassifier, train
from xnn.cli import main
from xnn.encoders import Encoder
from xnn.encoders.inputs import table_stage
from xnn.encoders.numeric import Ramp
from xnn.images.backbone import Backbone
from xnn.training import Recipe, device_check
from xnn.training.jobs import Planned, training_job
from xnn_backends import DeviceError, Plain, devices, get_backend
from xnn_backends.costs import Job, Work
from xnn_backends.cuda import cards, diagnosis

LARGE = Job((Work(steps=1e6, terms=1e10, stages=9),), data_bytes=1e8, itemsize=4)


@pytest.fixture
def cupy(monkeypatch):
    """A sound machine with one card, for a test to break."""
    cupy = CuPy(MultiProcessorCount=46, SingleToDoublePrecisionPerfRatio=64)
    monkeypatch.setattr("os.cpu_count", lambda: 4)
    cupy.__spec__ = ModuleSpec("cupy", None)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "array_api_compat.cupy", cupy.xp)
    monkeypatch.setattr(array_api_compat, "cupy", cupy.xp, raising=False)
    monkeypatch.setattr(diagnosis, "driver_version", lambda: 13)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    cards.forget_cards()
    yield cupy
    cards.forget_cards()


def raising(error):
    def call(*_):
        raise error

    return call


def xnn(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    return stop.value.code, *capsys.readouterr()


def chosen(job):
    auto = get_backend("auto")
    assert auto.for_job(lambda: job).name == auto.name
    return auto.name, auto.reason


def assert_unusable(capsys, *words):
    """`auto` takes the CPU, `cuda` exits with the cause and remedy, and `devices` says the same."""
    assert chosen(LARGE)[0] == "cpu"
    status, _, message = xnn(capsys, "digits", "--device", "cuda")
    assert status == 2 and message.count("\n") == 1
    status, listing, _ = xnn(capsys, "devices")
    assert status == 0
    assert [word for word in words if word not in message or word not in listing] == []


def test_a_sound_card_is_taken_and_examined_only_once(cupy, capsys):
    backend = get_backend().for_job(lambda: LARGE)
    assert backend.description == "cuda:0 (Emulated card, 4 GB)"
    cupy.calls.clear()
    assert get_backend("cuda") is get_backend("cuda:0") is backend
    assert not cupy.calls
    assert get_backend("cpu").name == "cpu"
    results = json.loads(xnn(capsys, "devices", "--json")[1])
    assert [(d["name"], d["usable"]) for d in results["devices"]] == [("cpu", 1), ("cuda:0", 1)]


def test_the_device_cupy_is_the_card_without_generated_kernels(cupy):
    x, y = load_iris(return_X_y=True)
    model = train(x, y, hidden=4, epochs=2, folds=2, device="cupy")
    wanted = train(x, y, hidden=4, epochs=2, folds=2, device="cpu").predict_proba(x)
    assert_allclose(model.predict_proba(x), wanted, atol=1e-3)
    assert model.summary["device"] == pickle.loads(pickle.dumps(model)).device == "cupy:0"
    assert cupy.calls["asarray"] and not cupy.calls.keys() & {"compile", "launch"}


@pytest.fixture
def brief_timing(monkeypatch):
    monkeypatch.setattr(device_check, "TIMED_ROWS", 64)
    monkeypatch.setattr(device_check, "TIMED_EPOCHS", 1)


def test_a_check_without_a_card_says_so_and_checks_the_cpu(cupy, capsys, monkeypatch, brief_timing):
    monkeypatch.setattr(diagnosis, "driver_version", lambda: 0)
    status, said, _ = xnn(capsys, "devices", "--check")
    assert status == 0 and said.count("  ok ") == 4
    assert "only the CPU was checked" in said and f"numpy {np.__version__}" in said


@pytest.mark.parametrize("function", ["tanhf(", "sinf("])
def test_a_check_fails_a_card_whose_kernels_are_wrong(
    cupy, capsys, monkeypatch, brief_timing, function
):
    require_tools(None)
    cupy.attributes |= SMALL_CARD
    cupy.edit = lambda source: source.replace("tanhf(", function)
    monkeypatch.setattr(device_check, "CASES", [device_check.BATCHES])
    status, said, _ = xnn(capsys, "devices", "--check", "--json")
    cpu, card = (one["checks"][0] for one in json.loads(said)["devices"])
    is_sound = function == "tanhf("
    assert (cpu["passed"], card["passed"], status) == (True, is_sound, 0 if is_sound else 1)
    assert ("plain CuPy runs instead" in card["detail"]) != is_sound


def test_a_check_sees_wrong_results_of_which_nothing_warns(brief_timing):
    skewed = Plain(SimpleNamespace(**vars(np) | {"tanh": lambda x: np.tanh(1.001 * x)}))
    assert [one.passed for one in device_check.check(skewed)] == [False, False, False, True]


def test_small_fits_and_predictions_never_import_cupy(cupy, monkeypatch):
    monkeypatch.setattr(diagnosis, "import_cupy", raising(AssertionError("CuPy was imported")))
    x, y = load_iris(return_X_y=True)
    MLPClassifier(tol=0.1).fit(x, y).predict(x)
    assert train(x, y, epochs=2).summary["device"] == "cpu"


def test_one_example_a_step_stays_on_the_cpu_however_long(cupy):
    name, reason = chosen(Job((Work(steps=1e9, terms=1600, stages=3),), 1e8, 4))
    assert name == "cpu" and "too small" in reason


def test_float64_keeps_a_job_off_a_card_that_is_poor_at_it(cupy):
    assert chosen(LARGE)[0] == "cuda:0"
    cards.forget_cards()
    cupy.calls.clear()
    name, reason = chosen(LARGE._replace(itemsize=8))
    assert name == "cpu" and "estimated" in reason
    assert not cupy.calls  # the card was not opened
    cupy.attributes["SingleToDoublePrecisionPerfRatio"] = 2
    cards.forget_cards()
    assert chosen(LARGE._replace(itemsize=8))[0] == "cuda:0"


@pytest.mark.parametrize("burden", [{"data_bytes": 1e15}, {"programs": 10**5}])
def test_copies_and_compiling_count(cupy, burden):
    assert chosen(LARGE._replace(**burden))[0] == "cpu"


def test_many_photographs_are_embedded_on_a_card_and_a_few_are_not(cupy):
    backbone = Backbone("as large as DINOv2's small model", "")
    vars(backbone)["weights"] = SimpleNamespace(blocks=(np.broadcast_to(0, 1_800_000),) * 12)
    assert chosen(backbone.job(5))[0] == "cpu"
    assert chosen(backbone.job(5000))[0] == "cuda:0"


def table_job(categorical, rows=500_000):
    """The default network on 16 numbers and some columns of 3,000 categories."""
    ramps = [Ramp(n, 0.0, 1.0, -9.0, 9.0, 0.0) for n in range(16)]
    stage = table_stage(ramps, {16 + n: np.arange(3000) for n in range(categorical)})
    x = np.broadcast_to(np.float32(0), (rows, 16 + categorical))
    run = Planned(Recipe(hidden=(128, 64), batch_size=1024, epochs=4), rows)
    return training_job({Encoder((stage.astype(np.float32),)): [run] * 6}, x, 1)


@pytest.mark.parametrize("categorical", [1, 3])
def test_categories_that_the_cpu_looks_up_do_not_send_a_table_to_a_card(cupy, categorical):
    job = table_job(categorical)
    as_if_dense = job._replace(loops=tuple(Work(*loop[:3]) for loop in job.loops))
    assert (chosen(job)[0], chosen(as_if_dense)[0]) == ("cpu", "cuda:0")


def test_a_card_pays_for_each_part_of_an_encoding_that_is_not_kept():
    [small, *_], [large, *_] = table_job(1, rows=5000).loops, table_job(1).loops
    assert small.pauses == 1 and large.pauses >= large.steps  # 32 MB hold only one batch


def test_many_loops_may_gain_where_one_would_not(cupy):
    cupy.attributes["MultiProcessorCount"] = 132
    loop = Work(steps=1e6, terms=4e6, stages=9)
    assert chosen(Job((loop,), 1e7, 4))[0] == "cpu"
    assert chosen(Job((loop,) * 32, 1e7, 4))[0] == "cuda:0"


@pytest.mark.parametrize("command", ["train", "sweep"])
@pytest.mark.parametrize("margin", [0, devices.MARGIN])
def test_a_command_says_which_device_ran_and_why(
    cupy, capsys, monkeypatch, tmp_path, command, margin
):
    require_tools(None)
    monkeypatch.setattr(devices, "MARGIN", margin)
    cupy.attributes |= SMALL_CARD
    rows = [f"{n % 7},{n % 5 / 3},{'ab'[n % 2]}" for n in range(40)]
    (tmp_path / "t.csv").write_text("\n".join(["u,v,label", *rows]))
    options = "--epochs", "2", "--hidden", "4", "--out", str(tmp_path / "out")
    status, said, _ = xnn(capsys, command, str(tmp_path / "t.csv"), *options)
    [line] = [line for line in said.splitlines() if line.startswith("Device:")]
    assert status == 0 and bool(cupy.calls) == (margin == 0)
    assert ("too small" if margin else "cuda:0 (Emulated card, 4 GB): an estimated") in line


@pytest.mark.parametrize(("version", "cause"), [(0, "no NVIDIA driver"), (11, "stops at CUDA 11")])
def test_no_usable_driver(cupy, capsys, monkeypatch, version, cause):
    monkeypatch.setattr(diagnosis, "driver_version", lambda: version)
    assert_unusable(capsys, cause, "525 or later")


@pytest.mark.parametrize(("driver", "wheel"), [(12, "cuda12x"), (13, "cuda13x"), (14, "cuda13x")])
def test_no_cupy(cupy, capsys, monkeypatch, driver, wheel):
    monkeypatch.setattr(diagnosis, "driver_version", lambda: driver)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_unusable(capsys, "CuPy is not installed", f'pip install "cupy-{wheel}[ctk]"')


@pytest.mark.parametrize(
    ("error", "remedy"), [("ImportError", "Uninstall every"), ("OSError", "CUPY_CACHE_DIR")]
)
def test_a_cupy_that_cannot_be_imported(cupy, capsys, monkeypatch, tmp_path, error, remedy):
    (tmp_path / "cupy.py").write_text(f"raise {error}('\\n====\\nthe reason\\nand more')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy")
    assert_unusable(capsys, "cannot be imported (the reason)", remedy)


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (35, ["too old for this CuPy", "cupy-cuda12x"]),
        (100, ["finds no card", "nvidia-smi"]),
        (803, ["cannot start (the reason)", "restart"]),
    ],
)
def test_a_runtime_that_counts_no_cards(cupy, capsys, status, words):
    cupy.cuda.runtime.getDeviceCount = raising(CudaError(status, "the reason"))
    assert_unusable(capsys, *words)


def test_hidden_cards(cupy, capsys, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cupy.cuda.runtime.getDeviceCount = lambda: 0
    assert_unusable(capsys, "CUDA_VISIBLE_DEVICES is ''")


@pytest.mark.parametrize(("probe", "library"), [("add", "NVRTC"), ("matmul", "cuBLAS")])
def test_a_missing_library(cupy, capsys, probe, library):
    setattr(cupy.xp, probe, raising(ImportError("cannot open shared object file")))
    assert_unusable(capsys, library, "cupy-cuda13x[ctk]")


def test_a_card_that_cuda_13_has_dropped(cupy, capsys, monkeypatch):
    monkeypatch.setattr(Device, "compute_capability", "61")
    assert_unusable(capsys, "too old for CUDA 13", "cupy-cuda12x")


def test_auto_takes_the_cpu_while_the_card_is_full(cupy):
    assert chosen(LARGE)[0] == "cuda:0"
    cupy.cuda.runtime.memGetInfo = lambda: (2**20, 2**32)
    assert chosen(LARGE) == ("cpu", "the memory of cuda:0 is nearly full")


def test_auto_passes_over_a_busy_card(cupy):
    runtime, describe = cupy.cuda.runtime, cupy.cuda.runtime.getDeviceProperties
    busy = raising(CudaError(46, "cudaErrorDevicesUnavailable"))
    runtime.getDeviceCount = lambda: 2
    runtime.getDeviceProperties = lambda index: describe(index) if index else busy()
    assert chosen(LARGE)[0] == "cuda:1"
    with pytest.raises(DeviceError, match=r"cannot be opened.*other programs"):
        get_backend("cuda:0")
    with pytest.raises(DeviceError, match=r"no such card. Choose from: cuda:0, cuda:1"):
        get_backend("cuda:2")


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "cuda:x", "cuda0", "", None, 0])
def test_unknown_names(name):
    with pytest.raises(DeviceError, match="use auto, cpu, cuda, cuda:N, cupy or cupy:N"):
        get_backend(name)


@pytest.mark.skipif(diagnosis.driver_version() > 0, reason="this machine has an NVIDIA driver")
def test_without_a_driver_cupy_is_never_imported():
    code = "import sys, xnn_backends; xnn_backends.get_backend(); sys.exit('cupy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
