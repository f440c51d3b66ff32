#include "cli/trtexec/flags.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "cli/terminal.h"

namespace kiln::cli::trtexec {
namespace {

/// Flags, with a space between each two. One that takes a value ends in '='.
struct FlagGroup {
  std::string_view flags, meaning;
};

constexpr FlagGroup working_flags[] = {
    {"onnx= loadEngine= saveEngine=", "the model, or a Kiln engine; where to write the engine"},
    {"minShapes= optShapes= maxShapes= shapes=", "lists of name:1x3x640x640; the last is the one to time"},
    {"fp16 bf16 int8 best stronglyTyped", "permit that precision; without any, FP32"},
    {"calib=", "a calibration cache or a range file, for --int8"},
    {"precisionConstraints= layerPrecisions=", "with prefer or obey, a list of layer:fp16 or layer:fp32"},
    {"inputIOFormats= outputIOFormats=", "lists of type:layout; the engine keeps the model's own, and says so"},
    {"builderOptimizationLevel=", "0 to 5: how many kernels to time"},
    {"device=", "the GPU's index; without a GPU, Kiln uses the CPU"},
    {"buildOnly skipInference", "stop after building"},
    {"warmUp= duration= iterations=", "200 ms, 3 s and 10 by default; a duration of -1 is endless"},
    {"streams= infStreams=", "contexts that run at once"},
    {"noDataTransfers includeDataTransfers", "leave out, or count, the copies to and from the GPU"},
    {"avgRuns= percentile=", "how the times are summed up"},
    {"loadInputs=", "a list of name:file, of raw elements, for the outputs that are dumped or exported"},
    {"dumpOutput dumpProfile dumpLayerInfo verbose", "print more"},
    {"exportTimes= exportOutput= exportProfile= exportLayerInfo=", "JSON files to write"},
    {"profilingVerbosity=", "`detailed` describes each layer"},
    {"help", "print this"},
};

constexpr FlagGroup idle_flags[] = {
    {"explicitBatch batch= maxBatch=", "the batch is part of the inputs' shapes"},
    {"workspace= memPoolSize= allocationStrategy=", "Kiln takes the memory that the model needs"},
    {"minShapesCalib= optShapesCalib= maxShapesCalib= calibProfile=", "ranges hold at every shape"},
    {"noTF32", "Kiln never uses TF32"},
    {"fp8 int4", "Kiln multiplies in FP32, FP16 and INT8; a model's own FP8 quantizers are always applied"},
    {"layerOutputTypes= strictTypes directIO", "Kiln chooses how layers store their outputs"},
    {"timingCacheFile= noBuilderCache noCompilationCache errorOnTimingCacheMiss", "Kiln keeps its own cache"},
    {"avgTiming= minTiming= tacticSources= heuristic preview= sparsity= maxAuxStreams= maxTactics= "
     "tilingOptimizationLevel=",
     "Kiln has its own kernels and tuner"},
    {"versionCompatible vc hardwareCompatibilityLevel= excludeLeanRuntime",
     "every Kiln engine opens on other GPUs and in later releases"},
    {"plugins= staticPlugins= dynamicPlugins= setPluginsToSerialize=",
     "Kiln loads no plugins, and has the NMS plugins built in"},
    {"useDLACore= allowGPUFallback layerDeviceTypes= buildDLAStandalone", "Kiln does not use the DLA"},
    {"useCudaGraph noCudaGraph", "on a GPU, an inference is always one CUDA graph"},
    {"useSpinWait noSpinWait threads exposeDMA sleepTime= idleTime= useManagedMemory separateProfileRun nvtxMode=",
     "Kiln times one inference after another, and profiles in a run of its own"},
};

constexpr std::string_view building_flags =
    "onnx minShapes optShapes maxShapes fp16 bf16 int8 best stronglyTyped calib precisionConstraints layerPrecisions "
    "builderOptimizationLevel";

/// With its '=', if it takes a value; empty if the group lacks it.
std::string_view spelling_in(const FlagGroup& group, std::string_view name) {
  for (const std::string_view flag : split(group.flags, " ")) {
    if (flag.substr(0, flag.find('=')) == name) return flag;
  }
  return {};
}

std::string_view flag_spelling(std::string_view name) {
  for (const std::span<const FlagGroup> groups :
       {std::span<const FlagGroup>(working_flags), std::span<const FlagGroup>(idle_flags)}) {
    for (const FlagGroup& group : groups) {
      if (const std::string_view flag = spelling_in(group, name); !flag.empty()) return flag;
    }
  }
  return {};
}

[[noreturn]] void refuse_flag(const std::string& argument, const std::string& name) {
  const bool is_other_format = name == "uff" || name == "deploy" || name == "model";
  throw Error("Unknown option: " + argument,
              is_other_format ? "Kiln reads only ONNX models"
                              : "see `kiln trtexec --help`; a value follows its flag after '=', with no space");
}

void print_flag_group(const FlagGroup& group) {
  std::string flags;
  for (const std::string_view flag : split(group.flags, " ")) flags += fmt::format(" --{}", flag);
  print_line(fmt::format(" {}\n      {}", flags, group.meaning));
}

}  // namespace

Flags::Flags(const std::vector<std::string>& arguments) {
  for (const std::string& given : arguments) {
    const std::string argument = given == "-h" ? "--help" : given;
    const size_t equals = std::min(argument.find('='), argument.size());
    const std::string name = argument.starts_with("--") ? argument.substr(2, equals - 2) : "";
    const std::string_view spelling = flag_spelling(name);
    if (spelling.empty()) refuse_flag(argument, name);
    std::string value = argument.substr(std::min(equals + 1, argument.size()));
    if (spelling.ends_with('=') && value.empty())
      throw Error(fmt::format("--{} needs a value", name), "it follows after '=', with no space");
    if (!spelling.ends_with('=') && !value.empty()) {
      notes_.push_back(fmt::format("{} turns --{} on, as in trtexec: the flag takes no value.", argument, name));
    }
    values_[name] = std::move(value);
  }
}

std::string Flags::text(const std::string& flag) const { return has(flag) ? values_.at(flag) : ""; }

double Flags::number(const std::string& flag, double fallback, double least, double most) const {
  return has(flag) ? with_context("--" + flag, [&] { return number_within(text(flag), least, most); }) : fallback;
}

int Flags::integer(const std::string& flag, int fallback, int least, int most) const {
  return has(flag) ? with_context("--" + flag, [&] { return integer_within(text(flag), least, most); }) : fallback;
}

std::vector<Item> Flags::items(const std::string& flag) const {
  const std::string list = text(flag);
  std::vector<Item> found;
  for (const std::string_view item : split(list, ",")) {
    const size_t colon = item.rfind(':');
    if (colon == std::string_view::npos) fail("--{}: expected name:value, got \"{}\"", flag, item);
    std::string_view name = item.substr(0, colon);
    if (name.size() >= 2 && name.starts_with('\'') && name.ends_with('\'')) name = name.substr(1, name.size() - 2);
    found.push_back({std::string(name), std::string(item.substr(colon + 1))});
  }
  return found;
}

std::vector<std::string> Flags::notes() const {
  std::vector<std::string> sentences = notes_;
  for (const std::string_view name : split(has("loadEngine") ? building_flags : "", " ")) {
    if (has(std::string(name)))
      sentences.push_back(fmt::format("--{} has no effect: --loadEngine builds nothing.", name));
  }
  for (const FlagGroup& group : idle_flags) {
    for (const auto& [name, value] : values_) {
      if (!spelling_in(group, name).empty())
        sentences.push_back(fmt::format("--{} has no effect: {}.", name, group.meaning));
    }
  }
  return sentences;
}

void print_flag_help() {
  print_line("Builds and times a Kiln engine, with the flags and the output of TensorRT's trtexec.\n");
  print_line("Examples:\n  kiln trtexec --onnx=best.onnx --fp16 --saveEngine=best.engine");
  print_line("  kiln trtexec --loadEngine=best.kiln --dumpProfile\n\nFlags:");
  for (const FlagGroup& group : working_flags) print_flag_group(group);
  print_line("\nFlags that are accepted with a note, and have no effect:");
  for (const FlagGroup& group : idle_flags) print_flag_group(group);
}

bool matches_name(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  return name.size() + 1 >= pattern.size() && name.starts_with(pattern.substr(0, star)) &&
         name.ends_with(pattern.substr(star + 1));
}

}  // namespace kiln::cli::trtexec
