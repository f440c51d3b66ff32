#include "video/libav.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/files.h"
#include "base/text.h"

namespace kiln::video::av {
namespace {

namespace fs = std::filesystem;

constexpr const char* how_to_install =
    "install it: `sudo apt install ffmpeg`, or name its libraries' folder in KILN_FFMPEG_DIR";

std::string file_name(Library library, int release) {
  // In the order of the enumerators, with the major versions that the oldest release has.
  constexpr std::pair<const char*, int> libraries[] = {
      {"avformat", oldest_major}, {"swscale", 5}, {"avfilter", 7}, {"avdevice", 58}};
  const auto [name, major] = libraries[static_cast<size_t>(library)];
  return fmt::format("lib{}.so.{}", name, major + release);
}

/// An empty one stands for the loader's path. An `ffmpeg` from conda has its libraries off that path.
std::vector<fs::path> folders_to_search() {
  if (const char* named = std::getenv("KILN_FFMPEG_DIR"); named != nullptr && *named != 0) return {named};
  std::vector<fs::path> folders(1);
  const char* path = std::getenv("PATH");
  for (const fs::path folder : split(path != nullptr ? path : "", ":")) {
    if (folder.is_absolute() && file_exists(folder / "ffmpeg")) folders.push_back(folder / ".." / "lib");
  }
  return folders;
}

struct Installation {
  fs::path folder;
  int release = 0;
};

const Installation& installation() {
  static const Installation found = [] {
    std::string obstacle = "its libraries are not installed";
    for (const fs::path& folder : folders_to_search()) {
      for (int release = release_count - 1; release >= 0; --release) {
        const std::string name = file_name(Library::format, release);
        if (dlopen((folder / name).c_str(), RTLD_LAZY) != nullptr) return Installation{folder, release};
        const std::string reason = dlerror();
        if (reason.find(name + ": cannot open") == std::string::npos) obstacle = reason;
      }
    }
    throw Error("this needs FFmpeg 4.4 to 9, and " + obstacle, how_to_install);
  }();
  return found;
}

}  // namespace

int release() { return installation().release; }

void* find_function(Library library, const char* name) {
  const fs::path file = installation().folder / file_name(library, release());
  void* const handle = dlopen(file.c_str(), RTLD_LAZY);
  void* const address = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (address == nullptr) throw Error(fmt::format("a part of FFmpeg is missing: {}", dlerror()), how_to_install);
  return address;
}

std::string describe(int status) {
  std::array<char, 128> text{};
  av_strerror(status, text.data(), text.size());
  return text.data();
}

void check(int status, std::string_view act) {
  if (status < 0) fail("cannot {}: {}", act, describe(status));
}

bool set_option(void* context, const char* name, const std::string& value) {
  return av_opt_set(context, name, value.c_str(), 0) >= 0;
}

std::string text_option(void* context, const char* name) {
  uint8_t* text = nullptr;
  if (av_opt_get(context, name, 0, &text) < 0 || text == nullptr) return {};
  std::string value = reinterpret_cast<const char*>(text);
  av_free(text);
  return value;
}

int64_t number_option(void* context, const char* name) {
  int64_t value = 0;
  av_opt_get_int(context, name, 0, &value);
  return value;
}

}  // namespace kiln::video::av
