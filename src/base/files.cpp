#include "base/files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <system_error>

namespace kiln {
namespace {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int get() const { return number_; }

 private:
  int number_;
};

std::string remedy_for(int code) {
  if (code == ENOENT || code == ENOTDIR) return "check the path";
  if (code == EACCES || code == EPERM || code == EROFS) return "check the permissions";
  if (code == EISDIR) return "name a file, not a folder";
  if (code == ENOSPC || code == EDQUOT) return "free some disk space";
  return {};
}

[[noreturn]] void fail_to(std::string_view action, const std::filesystem::path& path) {
  const int code = errno;
  throw Error(fmt::format("{}: cannot {} it: {}", path.string(), action, std::generic_category().message(code)),
              remedy_for(code));
}

bool write_all(const Descriptor& file, std::span<const std::string_view> parts) {
  if (file.get() < 0) return false;
  for (std::string_view part : parts) {
    while (!part.empty()) {
      const ssize_t written = write(file.get(), part.data(), part.size());
      if (written < 0 && errno != EINTR) return false;
      if (written > 0) part.remove_prefix(written);
    }
  }
  return true;
}

/// Gives the file its name only when it is whole, so that a kill leaves nothing behind. Not every file system can.
bool write_unnamed(const std::filesystem::path& folder, const std::string& name,
                   std::span<const std::string_view> parts) {
  const Descriptor file(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  const std::string handle = fmt::format("/proc/self/fd/{}", file.get());
  return write_all(file, parts) && linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

struct Unmap {
  size_t size;

  void operator()(void* mapping) const { munmap(mapping, size); }
};

}  // namespace

Blob read_file(const std::filesystem::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail_to("read", path);
  if ((S_ISCHR(status.st_mode) && isatty(file.get()) == 0) || S_ISBLK(status.st_mode)) {  // it may never end
    throw Error(fmt::format("{}: cannot read it: it is a device", path.string()), "name a file");
  }
  if (const auto size = static_cast<size_t>(status.st_size); S_ISREG(status.st_mode) && size > 0) {
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (start != MAP_FAILED) {
      return {{static_cast<const char*>(start), size}, std::shared_ptr<void>(start, Unmap{size})};
    }
  }
  std::string content;
  std::array<char, 1 << 16> chunk{};
  while (const ssize_t got = read(file.get(), chunk.data(), chunk.size())) {
    if (got < 0 && errno != EINTR) fail_to("read", path);
    if (got > 0) content.append(chunk.data(), got);
  }
  return Blob::from(std::move(content));
}

void release_pages(const Blob& blob) {
  if (std::get_deleter<Unmap>(blob.owner) == nullptr) return;
  const size_t lead = reinterpret_cast<uintptr_t>(blob.bytes.data()) % getpagesize();
  madvise(const_cast<char*>(blob.bytes.data()) - lead, lead + blob.bytes.size(), MADV_DONTNEED);
}

void write_file(const std::filesystem::path& path, std::span<const std::string_view> parts) {
  std::error_code error;
  if (std::filesystem::is_other(path, error)) {  // a device or a pipe must not be replaced
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!write_all(file, parts)) fail_to("write", path);
    return;
  }
  std::filesystem::path place = std::filesystem::canonical(path, error);  // a link stays a link
  if (error) place = path;
  static std::atomic<int> serial;
  const std::string draft = fmt::format("{}.{}-{}.part", place.string(), getpid(), serial++);
  const bool written =
      write_unnamed(place.has_parent_path() ? place.parent_path() : ".", draft, parts) ||
      write_all(Descriptor(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)), parts);
  if (struct stat old{}; written && stat(place.c_str(), &old) == 0) chmod(draft.c_str(), old.st_mode & 0777);
  if (!written || rename(draft.c_str(), place.c_str()) != 0) {
    const int code = errno;
    unlink(draft.c_str());
    errno = code;
    fail_to("write", path);
  }
}

std::filesystem::path own_code_file() {
  // For a program, Dl_info's own name is argv[0], which need not be a path.
  static const char marker = 0;
  Dl_info symbol{};
  void* loaded = nullptr;
  const bool is_found = dladdr1(&marker, &symbol, &loaded, RTLD_DL_LINKMAP) != 0;
  const std::string_view library = is_found ? static_cast<const link_map*>(loaded)->l_name : "";
  return library.empty() ? "/proc/self/exe" : library;
}

}  // namespace kiln
