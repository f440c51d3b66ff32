#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "cli/model_options.h"

namespace kiln::cli {

/// A tensor's name, with '_' for each character that does not belong in a file's name.
std::string safe_file_name(std::string_view name);

/// The --input options.
class InputFiles {
 public:
  void declare(Options& options, std::string help);
  bool empty() const { return files_.empty(); }
  std::vector<std::filesystem::path> paths() const;

  /// Makes the files' shapes those of an engine that is yet to be built, unless its options give shapes.
  void lend_shapes(ModelOptions& model) const;
  /// In the order of `inputs`. Throws Error unless there is one file for each.
  std::vector<Tensor> read(const std::vector<TensorInfo>& inputs) const;

 private:
  struct NamedFile {
    std::string name;  ///< empty for the only input
    std::filesystem::path file;
  };
  std::vector<NamedFile> files_;
};

}  // namespace kiln::cli
