#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "base/bytes.h"
#include "onnx/model.h"

namespace kiln::onnx {

KeyValue read_entry(std::string_view message);

/// Decodes the TensorProto messages of one model, wherever they keep their elements.
class TensorReader {
 public:
  TensorReader(Blob file, std::optional<std::filesystem::path> folder)
      : file_(std::move(file)), folder_(std::move(folder)) {}

  NamedTensor read(std::string_view message);
  const std::map<std::filesystem::path, Blob>& external_files() const { return external_files_; }

 private:
  Blob external_bytes(const std::vector<KeyValue>& place, std::optional<int64_t> expected);
  const Blob& external_file(const std::string& location);

  Blob file_;
  std::optional<std::filesystem::path> folder_;
  std::map<std::filesystem::path, Blob> external_files_;
  int64_t external_total_ = 0;
};

}  // namespace kiln::onnx
