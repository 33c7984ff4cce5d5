"""What install.py asks of the installer. Nothing is installed."""

import importlib.util
import sys
from types import SimpleNamespace

import pytest

from folders import ROOT


@pytest.fixture
def install(tmp_path, monkeypatch):
    spec = importlib.util.spec_from_file_location("install", ROOT / "install.py")
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    script.BUILT_WITH = tmp_path / "build.json"
    (tmp_path / "nvcc").touch(0o755)
    monkeypatch.setenv("CUDACXX", str(tmp_path / "nvcc"))
    monkeypatch.delenv("CMAKE_ARGS", raising=False)
    monkeypatch.setattr(script.venv, "create", lambda *_, **__: None)

    def install(*flags):
        asked = SimpleNamespace()

        def record(*arguments, build=script.PLAIN):
            if script.LLAMA in arguments:
                environment = script.environment(build)
                asked.rebuilds = "--force-reinstall" in arguments
                asked.cuda = "-DGGML_CUDA=ON" in environment["SKBUILD_CMAKE_ARGS"]
                asked.cmake_args = environment["CMAKE_ARGS"]
            elif arguments[-1].startswith("torch=="):
                asked.torch = arguments[-1]

        script.install = record
        monkeypatch.setattr(sys, "argv", ["install.py", *flags])
        script.main()
        return asked

    return install


def test_cuda_replaces_the_cpus_builds_and_stays_until_it_is_undone(install):
    steps = [install(), install("--cuda"), install(), install("--no-cuda")]
    assert [step.rebuilds for step in steps] == [False, True, False, True]
    assert [step.cuda for step in steps] == [False, True, True, False]
    assert [step.torch.endswith("+cpu") for step in steps] == [True, False, False, True]
    assert steps[1].torch.startswith("torch===")


def test_new_cmake_args_compile_llama_cpp_again(install, monkeypatch):
    install()
    monkeypatch.setenv("CMAKE_ARGS", "-DGGML_VULKAN=ON")
    assert [install().rebuilds, install().rebuilds] == [True, False]
    monkeypatch.delenv("CMAKE_ARGS")
    assert install().cmake_args == "-DGGML_VULKAN=ON"


def test_cuda_without_its_toolkit_is_refused_at_once(install, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDACXX", str(tmp_path / "absent"))
    with pytest.raises(SystemExit, match="needs NVIDIA's CUDA Toolkit"):
        install("--cuda")
