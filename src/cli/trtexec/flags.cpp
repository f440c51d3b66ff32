#include "cli/trtexec/flags.h"

#include <algorithm>
#include <span>
#include <utility>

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
    {"refitFromOnnx=", "build the loaded engine anew, from this model"},
    {"minShapes= optShapes= maxShapes= shapes=", "lists of name:1x3x640x640; the last is the one to time"},
    {"profile= useProfile=", "number the profile whose shapes follow; choose the one to time"},
    {"fp16 bf16 int8 best stronglyTyped", "permit that precision; without any, FP32"},
    {"calib=", "a calibration cache or a range file, for --int8"},
    {"precisionConstraints= strictTypes layerPrecisions=", "with prefer or obey, a list of layer:fp32, fp16 or int8"},
    {"inputIOFormats= outputIOFormats=",
     "lists of type:layout, such as fp16:chw: one for all tensors, or one for each"},
    {"builderOptimizationLevel=", "0 to 5: how many kernels to time"},
    {"plugins= staticPlugins= dynamicPlugins=", "a library of Kiln's custom operators; may be repeated"},
    {"device=", "the GPU's index; without a GPU, Kiln uses the CPU"},
    {"buildOnly skipInference", "stop after building"},
    {"timeDeserialize", "time the loading of the engine, and stop"},
    {"getPlanVersionOnly", "say what the file of --loadEngine is, and stop"},
    {"warmUp= duration= iterations=", "200 ms, 3 s and 10 by default; a duration of -1 is endless"},
    {"streams= infStreams=", "contexts that run at once"},
    {"noDataTransfers includeDataTransfers", "leave out, or make, the copies to and from the GPU"},
    {"exposeDMA", "let no copy overlap with another query"},
    {"useSpinWait noSpinWait", "wait for the GPU by spinning, which is the default, or by sleeping"},
    {"idleTime=", "the milliseconds to pause after each query"},
    {"avgRuns= percentile=", "how the times are summed up"},
    {"loadInputs= loadRefOutputs= refPair=",
     "lists of name:file, of raw elements; number the pair of lists that follows"},
    {"accuracyAlgorithm= accuracyThreshold= atol= rtol=", "l0, l1, l2, lInf or cos, and the largest loss that passes"},
    {"markDebug= saveDebugTensors= saveAllDebugTensors=",
     "inner tensors; a list of name:file for them; or summary, numpy, string and raw for all that are marked"},
    {"dumpOutput dumpProfile dumpLayerInfo dumpOptimizationProfile verbose", "print more"},
    {"dumpRawBindingsToFile", "write each input and output to a file in the current folder"},
    {"exportTimes= exportOutput= exportProfile= exportLayerInfo=", "JSON files to write"},
    {"profilingVerbosity= nvtxMode=", "`detailed` describes each layer"},
    {"help", "print this"},
};

constexpr FlagGroup idle_flags[] = {
    {"explicitBatch batch= maxBatch=", "the batch is part of the inputs' shapes"},
    {"output= uffInput= uffNHWC", "it is for Caffe and UFF models, and Kiln reads only ONNX"},
    {"workspace= memPoolSize= allocationStrategy= allowWeightStreaming weightStreamingBudget= monitorMemory "
     "persistentCacheRatio= useManagedMemory",
     "Kiln takes the device memory that the model needs"},
    {"minShapesCalib= optShapesCalib= maxShapesCalib= calibProfile=", "ranges hold at every shape"},
    {"noTF32", "Kiln never uses TF32"},
    {"fp8 int4 explicitPrecision", "a model's own quantizers are always applied, and no others are of these types"},
    {"layerOutputTypes= directIO", "Kiln chooses how layers store their outputs"},
    {"markUnfusedTensorsAsDebugTensors", "--markDebug and --saveDebugTensors take any tensor by its name"},
    {"timingCacheFile= noBuilderCache noCompilationCache errorOnTimingCacheMiss tempdir= tempfileControls=",
     "Kiln keeps its own cache"},
    {"avgTiming= minTiming= tacticSources= heuristic preview= sparsity= maxAuxStreams= maxTactics= "
     "tilingOptimizationLevel= l2LimitForTiling= decomposableAttentions= distributiveIndependence "
     "nativeInstanceNorm ni pluginInstanceNorm pi enablePluginOverride",
     "Kiln has its own kernels and tuner"},
    {"setBuildRoute= helpBuildRoute tuneBuildRoutes= tuneBuildRouteFile= tuningSearch= tuningTimeOut= "
     "tuningCacheFile= tuningResultFile= saveAllEngines continue dryRun",
     "Kiln has no build routes, and tunes in every build"},
    {"versionCompatible vc hardwareCompatibilityLevel= excludeLeanRuntime useRuntime= leanDLLPath= runtimePlatform= "
     "asyncFileReader",
     "Kiln has one runtime, for Linux, and every engine opens on other GPUs and in later releases"},
    {"refit dumpRefit timeRefit stripWeights stripAllWeights weightless",
     "an engine keeps its weights, and is built anew for others"},
    {"setPluginsToSerialize= ignoreParsedPluginLibs", "an engine names its custom operators, and holds no library"},
    {"useDLACore= allowGPUFallback layerDeviceTypes= buildDLAStandalone adjustForDLA reportCapabilityDLA "
     "uint8AsymmetricQuantizationDLA",
     "Kiln does not use the DLA"},
    {"safe consistency restricted safetyPlugins= dumpKernelText remoteAutoTuningConfig= cpuOnly serialized= std",
     "Kiln is not certified for safety, and builds a standard engine"},
    {"useCudaGraph noCudaGraph", "on a GPU, an inference is always one CUDA graph"},
    {"threads sleepTime= separateProfileRun",
     "each stream has a thread and starts at once, and profiling is a run of its own"},
};

constexpr std::string_view building_flags =
    "onnx minShapes optShapes maxShapes profile fp16 bf16 int8 best stronglyTyped calib precisionConstraints "
    "layerPrecisions inputIOFormats outputIOFormats builderOptimizationLevel";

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
    const std::string argument = given == "-h" ? "--help" : (given == "-v" ? "--verbose" : given);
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
    given_.push_back({name, value});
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

std::vector<std::string> Flags::every(const std::string& flag) const {
  std::vector<std::string> found;
  for (const Item& item : given_) {
    if (item.name == flag) found.push_back(item.value);
  }
  return found;
}

std::vector<Flags> Flags::groups(const std::string& leader, std::string_view members) const {
  const int count = static_cast<int>(every(leader).size());
  if (count == 0) return {*this};
  const std::vector<std::string_view> names = split(members, " ");
  std::vector<Flags> found(count, Flags(std::vector<std::string>()));
  Flags* group = nullptr;
  for (const Item& item : given_) {
    if (item.name == leader) {
      const std::string where = fmt::format("--{}, whose numbers count from 0 without a gap", leader);
      group = &found[with_context(where, [&] { return integer_within(item.value, 0, count - 1); })];
      if (group->has(leader)) fail("--{}={} is given twice", leader, item.value);
    } else if (std::ranges::count(names, item.name) == 0) {
      continue;
    }
    if (group == nullptr) fail("--{} must follow the --{} that it belongs to", item.name, leader);
    if (group->has(item.name)) fail("--{} is given twice for --{}={}", item.name, leader, group->text(leader));
    group->values_[item.name] = item.value;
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

std::map<std::string, std::string> values_by_tensor(const Flags& flags, const std::string& flag,
                                                    const std::vector<std::string>& tensors, std::string_view kind) {
  std::map<std::string, std::string> values;
  for (const Item& item : flags.items(flag)) {
    const auto matches = [&](const std::string& tensor) { return matches_name(item.name, tensor); };
    if (std::ranges::none_of(tensors, matches)) {
      throw Error(
          fmt::format("--{0}: Cannot find {1} tensor with name \"{2}\" in the network {1}s", flag, kind, item.name),
          fmt::format("the {}s are {}", kind, joined(tensors, ", ")));
    }
    for (const std::string& tensor : tensors) {
      if (item.name == tensor || (matches(tensor) && !values.contains(tensor))) values[tensor] = item.value;
    }
  }
  return values;
}

}  // namespace kiln::cli::trtexec
