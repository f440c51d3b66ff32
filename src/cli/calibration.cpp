#include "cli/calibration.h"

#include <algorithm>
#include <array>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/tensor_files.h"
#include "heads/traits.h"
#include "kiln/npy.h"
#include "media/folder.h"
#include "media/picture.h"
#include "vision/frame.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> arrays_in(const fs::path& folder) {
  std::vector<fs::path> files = media::files_in(folder);
  std::erase_if(files, [](const fs::path& file) { return media::extension_of(file) != ".npy"; });
  return files;
}

std::vector<Tensor> read_sample(const fs::path& sample, const std::vector<TensorInfo>& inputs) {
  const bool in_folder = is_folder(sample);
  if (!in_folder && inputs.size() != 1) {
    throw Error(fmt::format("{}: the model has {} inputs", sample.string(), inputs.size()),
                "give each sample a folder, with a file NAME.npy for each input");
  }
  std::vector<Tensor> tensors;
  for (const TensorInfo& input : inputs) {
    Tensor tensor = read_npy(in_folder ? sample / (safe_file_name(input.name) + ".npy") : sample, input.type);
    Shape shape = tensor.shape();
    if (shape.size() + 1 == input.shape.size()) shape.insert(shape.begin(), 1);
    tensors.push_back(tensor.reshaped(shape));
  }
  return tensors;
}

/// Throws Error for a picture of one colour, give or take a sensor's noise.
void require_content(const media::Picture& picture) {
  constexpr double least_variance = 4;
  constexpr int channels = media::Picture::channels;
  std::array<double, channels> sums{}, squares{};
  for (size_t at = 0; at < picture.pixels.size(); ++at) {
    sums[at % channels] += picture.pixels[at];
    squares[at % channels] += picture.pixels[at] * picture.pixels[at];
  }
  const double count = static_cast<double>(picture.width) * picture.height;
  for (int c = 0; c < channels; ++c) {
    if ((squares[c] - sums[c] * sums[c] / count) / count >= least_variance) return;
  }
  fail("the picture is blank");
}

class PictureSource {
 public:
  PictureSource(CalibrationFiles files, heads::HeadSpec spec) : files_(std::move(files)), spec_(std::move(spec)) {}

  std::vector<Tensor> operator()(int64_t index) {
    if (index == 0) next_ = 0;
    while (next_ < files_.samples.size()) {
      try {
        return prepared(files_.samples[next_++]);
      } catch (const Error& error) {
        log_warning("{}; calibration goes on without it", error.what());
      }
    }
    if (index == 0) {
      throw Error(fmt::format("{}: every picture is blank or cannot be read", files_.folder.string()),
                  "calibrate on some dozens of typical pictures");
    }
    log_note("calibrated on {} in {}, prepared with {}", counted(index, "picture"), files_.folder.string(),
             heads::describe_preprocessing(spec_.traits));
    return {};
  }

 private:
  std::vector<Tensor> prepared(const fs::path& file) const {
    const media::Picture picture = media::read_picture(file);
    with_context(file.string(), [&] { require_content(picture); });
    return vision::model_inputs_for(spec_, picture.frame());
  }

  CalibrationFiles files_;
  heads::HeadSpec spec_;
  size_t next_ = 0;
};

}  // namespace

CalibrationFiles find_calibration_files(const fs::path& folder) {
  const std::vector<fs::path> pictures = media::pictures_in(folder);
  const std::vector<fs::path> arrays = arrays_in(folder);
  std::vector<fs::path> subfolders = media::folders_in(folder);
  std::erase_if(subfolders, [](const fs::path& subfolder) { return arrays_in(subfolder).empty(); });
  const auto refuse_mixture = [&](const fs::path& one, const fs::path& other) {
    throw Error(fmt::format("{}: the folder holds samples of two kinds, such as {} and {}", folder.string(),
                            one.filename().string(), other.filename().string()),
                "keep only the pictures, only the .npy files, or only the folders of .npy files in it");
  };
  if (!pictures.empty() && !arrays.empty()) refuse_mixture(pictures[0], arrays[0]);
  // A few pictures or arrays beside more sample folders are strays, and would replace them.
  const std::vector<fs::path>& files = pictures.empty() ? arrays : pictures;
  if (!files.empty() && subfolders.size() > files.size()) refuse_mixture(files[0], subfolders[0]);
  if (files.empty() && subfolders.empty()) {
    throw Error(fmt::format("{}: the folder holds no pictures and no .npy files", folder.string()),
                "give --calibrate a folder with some dozens of typical inputs directly in it");
  }
  return {folder, files.empty() ? subfolders : files, !pictures.empty()};
}

InputSource picture_source(const CalibrationFiles& files, const heads::HeadSpec& spec) {
  spec.inputs.require_known_roles();
  return PictureSource(files, spec);
}

InputSource array_source(const CalibrationFiles& files, const std::vector<TensorInfo>& inputs) {
  return [files, inputs](int64_t index) {
    if (index < std::ssize(files.samples)) return read_sample(files.samples[index], inputs);
    log_note("calibrated on {} of .npy files in {}, with no preprocessing", counted(index, "sample"),
             files.folder.string());
    return std::vector<Tensor>();
  };
}

}  // namespace kiln::cli
