"""Any quantization is made from a float GGUF, and none from a quantized one."""

import shutil
from types import SimpleNamespace

import gguf
import pytest

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.llama import native
from driftloop_server.models.weights import disk, progress
from driftloop_server.models.weights.choice import QUANTIZATIONS, Choice, choose
from driftloop_server.models.weights.source import LocalSource
from processes import eventually


@pytest.fixture
def find(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")

    def find(spec):
        source = LocalSource.parse(spec)
        path = source.gguf(cache)
        return path, source.public_name(path, cache)

    return find


def tensors(path):
    return {tensor.name: tensor.data.tobytes() for tensor in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize("float_type", [None, "F16", "BF16"])
def test_a_float_file_is_quantized_once(make, load, find, float_type):
    source = make("dense", float_type, layers=1)
    path, name = find(f"{source}:q4_k_m")
    assert (load(path).provenance.quantization, name) == ("Q4_K_M", f"{source.name}:Q4_K_M")
    made_at = path.stat().st_mtime_ns
    assert find(f"{source}:Q4_K_M")[0].stat().st_mtime_ns == made_at


@pytest.mark.parametrize("own_type", ["F16", "Q4_0"])
def test_a_files_own_type_is_the_file(make, find, own_type):
    source = make("dense", own_type, layers=1)
    assert find(f"{source}:{own_type}") == (source, source.name)


def test_a_split_file_gives_what_the_whole_does(make, find):
    whole, first = make(layers=1), make(layers=1, tensors_a_file=5)
    assert tensors(find(f"{first}:Q4_0")[0]) == tensors(find(f"{whole}:Q4_0")[0])
    next(first.parent.glob("*-00002-of-*")).unlink()
    with pytest.raises(ModelLoadError, match=r"its part .*00002-of-00003.gguf is missing"):
        find(f"{first}:Q4_0")


def test_a_folder_that_lacks_the_quantization_makes_it_from_its_float_file(make, find, tmp_path):
    make("dense", "Q8_0", layers=1).rename(tmp_path / "m-Q8_0.gguf")
    with pytest.raises(ModelLoadError, match="has no Q4_0 file"):
        find(f"{tmp_path}:Q4_0")
    source = make("dense", "F16", layers=1).rename(tmp_path / "m-fp16.gguf")
    assert find(f"{tmp_path}:Q4_0")[0] == find(f"{source}:Q4_0")[0]
    assert find(f"{tmp_path}:F16")[0] == source


@pytest.mark.parametrize(
    ("own_type", "wanted", "message"),
    [
        ("Q8_0", "Q4_0", "is already quantized, as Q8_0"),
        ("Q8_0", "F16", "is already quantized, as Q8_0"),
        ("F16", "IQ1_S", "cannot quantize to IQ1_S. Choose .*Q4_K_M"),
    ],
)
def test_what_would_not_be_the_real_quantization_is_refused(make, find, own_type, wanted, message):
    with pytest.raises(ModelLoadError, match=message):
        find(f"{make('dense', own_type, layers=1)}:{wanted}")


def test_a_full_disk_is_found_before_anything_is_written(make, find, monkeypatch):
    source = make()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1 << 20))
    monkeypatch.setattr(native, "quantize", None)
    with pytest.raises(ModelLoadError, match=r"needs about 3 MiB .* has 1 MiB free"):
        find(f"{source}:Q8_0")


@pytest.mark.parametrize("quantization", ["F16", "Q8_0", "Q4_K_M", "Q2_K"])
def test_the_estimate_of_a_files_size_is_near(make, find, quantization):
    source = make(layers=1)
    estimate = disk.estimate_bytes(
        disk.estimate_weights(source.stat().st_size, "F32"), quantization
    )
    assert 0.98 < estimate / find(f"{source}:{quantization}")[0].stat().st_size < 1.4


def test_long_work_says_how_far_it_is(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_FIRST_SECONDS", 0)
    (tmp_path / "m.gguf").write_bytes(bytes(1 << 20))
    with progress.reporting_growth(tmp_path / "m.gguf", 3 << 20, "Converting", as_text=True):
        line = eventually(lambda: capsys.readouterr().err)
    assert line.startswith("Converting: 1 MiB of about 3 MiB, under a minute left 0:00:")


def test_llama_cpp_knows_each_quantization():
    assert set(QUANTIZATIONS) <= native.FILE_TYPES.keys()


def test_a_ready_file_comes_first_and_a_float_file_last():
    files = ["m-Q4_0.gguf", "config.json", "model.safetensors", "m-BF16.gguf", "mmproj-F16.gguf"]
    assert choose(files, "Q4_0", "it") == Choice(["m-Q4_0.gguf"])
    assert choose(files[1:], "Q4_0", "it") == Choice(files[1:3], "Q4_0")
    assert choose(files[3:], "Q4_0", "it") == Choice(["m-BF16.gguf"], "Q4_0", "BF16")
    assert choose(files[4:], "Q4_0", "it") is None
