"""NvInfer.h as compilers and build files see it. tests/tensorrt runs programs on it."""

import re
import subprocess
from pathlib import Path

import pytest

INCLUDE = Path(__file__).parents[2] / "integrations/tensorrt/include"
PROGRAM = """
namespace nvinfer1 { class ICudaEngine; }
#include <NvInferPlugin.h>
#include <NvOnnxParser.h>

struct Log : nvinfer1::ILogger {
  void log(Severity, const char*) override {}
};

nvinfer1::ICudaEngine* build(Log& log) {
  nvinfer1::IBuilder* builder = nvinfer1::createInferBuilder(log);
  nvinfer1::INetworkDefinition* network = builder->createNetworkV2(1);
  nvonnxparser::createParser(*network, log)->parseFromFile("model.onnx", 1);
  network->getInput(0)->setDimensions(nvinfer1::Dims4{1, 3, 640, 640});
  CALL;
  return builder->buildCudaEngine(*network);
}
"""


def complaints(release, call):
    flags = [
        "-std=c++11",
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
        f"-DNV_TENSORRT_MAJOR={release}",
        f"-DCALL={call}",
    ]
    command = ["g++", *flags, f"-I{INCLUDE}", "-fsyntax-only", "-xc++", "-"]
    return subprocess.run(command, input=PROGRAM, capture_output=True, text=True, check=False).stderr


@pytest.mark.parametrize(("release", "number"), [(7, 7601), (10, 100601)])
def test_they_compile_as_cpp11_and_report_the_chosen_release(release, number):
    assert complaints(release, f'static_assert(NV_TENSORRT_VERSION == {number}, "")') == ""


def test_what_is_outside_the_subset_does_not_compile():
    assert "addConvolutionNd" in complaints(8, "network->addConvolutionNd()")
    assert "7 to 10" in complaints(11, "")


def test_build_files_find_one_release_in_the_text():
    text = (INCLUDE / "NvInferVersion.h").read_text()
    assert re.findall(r"define NV_TENSORRT_(?:MAJOR|MINOR|PATCH) +(.*)", text) == ["8", "6", "1"]
