#include "tensorrt/nvinfer/parser.h"

#include <deque>
#include <filesystem>
#include <optional>

#include "tensorrt/nvinfer/network.h"

namespace kiln::nvinfer {
namespace {

using nvonnxparser::ErrorCode;

class ParserError final : public nvonnxparser::IParserError {
 public:
  ParserError(trt::ParseFault fault, std::string node_name)
      : fault_(std::move(fault)), node_name_(std::move(node_name)) {}

  ErrorCode code() const noexcept override {
    return fault_.node < 0 ? ErrorCode::kMODEL_DESERIALIZE_FAILED : ErrorCode::kUNSUPPORTED_NODE;
  }
  const char* desc() const noexcept override { return fault_.message.c_str(); }
  int32_t node() const noexcept override { return fault_.node; }
  const char* nodeName() const noexcept override { return node_name_.c_str(); }

 private:
  trt::ParseFault fault_;
  std::string node_name_;
};

class Parser final : public nvonnxparser::IParser {
 public:
  Parser(Network& network, ILogger& logger) : network_(network), logger_(logger) {}

  bool parse(const void* model, size_t size, const char* path) noexcept override {
    return read("IParser::parse", [&] {
      const auto file = path != nullptr ? std::optional<std::filesystem::path>(path) : std::nullopt;
      return trt::Model::parse(model, size, file, network_.release());
    });
  }
  bool parseFromFile(const char* path, int /*verbosity*/) noexcept override {
    return read("IParser::parseFromFile", [&] { return trt::Model::load(required_name(path), network_.release()); });
  }
  int32_t getNbErrors() const noexcept override { return static_cast<int32_t>(errors_.size()); }
  const nvonnxparser::IParserError* getError(int32_t index) const noexcept override {
    return index >= 0 && index < getNbErrors() ? &errors_[index] : nullptr;
  }
  void clearErrors() noexcept override { errors_.clear(); }

 private:
  template <class Read>
  bool read(const char* call, const Read& read_model) noexcept {
    return succeeds(logger_, call, [&] {
      const size_t first = errors_.size();
      try {
        const trt::Model model = read_model();
        const std::vector<trt::Layer> layers = model.layers();
        for (const trt::ParseFault& fault : model.faults()) errors_.emplace_back(fault, layers.at(fault.node).name);
        if (errors_.size() == first) return network_.adopt(model);
      } catch (const Error&) {
        errors_.emplace_back(trt::ParseFault{-1, current_failure()}, "");
      }
      std::string text = errors_[first].desc();
      for (size_t i = first + 1; i < errors_.size(); ++i) text += std::string("\n") + errors_[i].desc();
      throw Error(text);
    });
  }

  Network& network_;
  ILogger& logger_;
  std::deque<ParserError> errors_;
};

}  // namespace
}  // namespace kiln::nvinfer

nvonnxparser::IParser* nvinfer1::detail::createKilnParser(INetworkDefinition& network, ILogger& logger) noexcept {
  using namespace kiln::nvinfer;
  return or_null(logger, "createParser", [&] { return new Parser(static_cast<Network&>(network), logger); });
}
