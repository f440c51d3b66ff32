#include "cli/trtexec/io_formats.h"

#include "base/error.h"
#include "base/text.h"

namespace kiln::cli::trtexec {
namespace {

/// In the order of TensorRT's DataType.
const std::vector<std::string> type_spellings = {"fp32",  "fp16", "int8", "int32", "bool",
                                                 "uint8", "fp8",  "bf16", "int64"};

uint32_t parse_layouts(std::string_view text) {
  std::vector<std::string> names;
  for (int code = 0; code <= static_cast<int>(trt::Format::dhwc); ++code) {
    names.emplace_back(trt::format_name(static_cast<trt::Format>(code)));
  }
  uint32_t allowed = 0;
  for (const std::string_view name : split(text, "+")) allowed |= 1U << index_of_choice(name, names);
  if (allowed == 0) fail("expected type:layout, as in fp16:chw");
  return allowed;
}

void set_port_formats(const Flags& flags, const std::string& flag, std::vector<trt::Port>& ports) {
  const std::vector<Item> formats = flags.items(flag);
  if (formats.empty()) return;
  with_context("--" + flag, [&] {
    if (formats.size() != 1 && formats.size() != ports.size()) fail("expected one format, or {}", ports.size());
    for (size_t index = 0; index < ports.size(); ++index) {
      const Item& format = formats[index % formats.size()];
      ports[index].type = parse_type(format.name);
      ports[index].formats = parse_layouts(format.value);
    }
  });
}

}  // namespace

std::string type_spelling(DataType type) { return type_spellings[trt::type_code(type)]; }

DataType parse_type(std::string_view text) {
  return trt::type_of_code(static_cast<int>(index_of_choice(text, type_spellings)));
}

void set_io_formats(const Flags& flags, trt::Network& network) {
  set_port_formats(flags, "inputIOFormats", network.inputs);
  set_port_formats(flags, "outputIOFormats", network.outputs);
}

}  // namespace kiln::cli::trtexec
