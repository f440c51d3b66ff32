#include "base/files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <system_error>

namespace kiln {
namespace {

namespace fs = std::filesystem;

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
  if (code == ENAMETOOLONG) return "choose a shorter name";
  if (code == ENOSPC || code == EDQUOT) return "free some disk space";
  return {};
}

[[noreturn]] void fail_to(std::string_view action, const fs::path& path) {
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
bool write_unnamed(const fs::path& folder, const fs::path& name, std::span<const std::string_view> parts) {
  const Descriptor file(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  const std::string handle = fmt::format("/proc/self/fd/{}", file.get());
  return write_all(file, parts) && linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

struct Unmap {
  const char* start;
  size_t size;
  std::shared_ptr<const Descriptor> held;

  void operator()(void* mapping) const { munmap(mapping, size); }
};

Blob map_or_read(const fs::path& path, bool holds) {
  const auto opened = std::make_shared<const Descriptor>(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const Descriptor& file = *opened;
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail_to("read", path);
  if ((S_ISCHR(status.st_mode) && isatty(file.get()) == 0) || S_ISBLK(status.st_mode)) {  // it may never end
    throw Error(fmt::format("{}: cannot read it: it is a device", path.string()), "name a file");
  }
  if (const auto size = static_cast<size_t>(status.st_size); S_ISREG(status.st_mode) && size > 0) {
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (start != MAP_FAILED) {
      const auto* bytes = static_cast<const char*>(start);
      return {{bytes, size}, std::shared_ptr<void>(start, Unmap{bytes, size, holds ? opened : nullptr})};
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

/// Zeroed, and straight from the system, so that freeing it gives the memory back.
std::shared_ptr<char> fresh_pages(size_t size) {
  const size_t length = std::max<size_t>(size, 1);
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail("there is not enough memory for {} bytes", size);
  madvise(start, length, MADV_HUGEPAGE);  // page faults would take longer than the copy
  return {static_cast<char*>(start), [length](char* pages) { munmap(pages, length); }};
}

using FileId = std::pair<dev_t, ino_t>;

/// Nothing for what a write cannot replace, such as a pipe or a file that is not there.
std::optional<FileId> id_of(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return FileId(status.st_dev, status.st_ino);
}

}  // namespace

Blob read_file(const fs::path& path) { return map_or_read(path, false); }

Blob hold_file(const fs::path& path) { return map_or_read(path, true); }

Blob private_copy(const Blob& part) {
  const Unmap* mapping = std::get_deleter<Unmap>(part.owner);
  if (mapping == nullptr || !mapping->held) {
    return reinterpret_cast<uintptr_t>(part.bytes.data()) % getpagesize() == 0 ? part : aligned_copy(part.bytes);
  }
  const size_t size = part.bytes.size();
  const std::shared_ptr<char> copy = fresh_pages(size);
  for (size_t done = 0; done < size;) {
    const ssize_t got =
        pread(mapping->held->get(), copy.get() + done, size - done, part.bytes.data() - mapping->start + done);
    if (got == 0 || (got < 0 && errno != EINTR)) break;
    if (got > 0) done += got;
  }
  return {{copy.get(), size}, copy};
}

Blob aligned_copy(std::string_view bytes) {
  const std::shared_ptr<char> copy = fresh_pages(bytes.size());
  bytes.copy(copy.get(), bytes.size());
  return {{copy.get(), bytes.size()}, copy};
}

void release_pages(const Blob& blob) {
  if (std::get_deleter<Unmap>(blob.owner) == nullptr) return;
  const size_t lead = reinterpret_cast<uintptr_t>(blob.bytes.data()) % getpagesize();
  madvise(const_cast<char*>(blob.bytes.data()) - lead, lead + blob.bytes.size(), MADV_DONTNEED);
}

void check_outputs(const std::vector<fs::path>& outputs, const std::vector<fs::path>& inputs) {
  std::map<FileId, const fs::path*> replaced;
  std::set<fs::path> places;
  for (const fs::path& output : outputs) {
    std::error_code ignored;
    if (output.empty() || fs::is_other(output, ignored)) continue;
    if (!places.insert(resolved(output)).second) {
      throw Error(fmt::format("{}: two outputs would be written there", output.string()), "give each its own name");
    }
    if (const std::optional<FileId> id = id_of(output)) replaced[*id] = &output;
  }
  if (replaced.empty()) return;
  for (const fs::path& input : inputs) {
    const std::optional<FileId> id = id_of(input);
    if (!id || !replaced.contains(*id)) continue;
    const fs::path& output = *replaced.at(*id);
    throw Error(fmt::format("{}: writing it would replace {}", output.string(),
                            output == input ? "an input" : "the input " + input.string()),
                "give the output another name");
  }
}

void check_writable(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    if (errno != ENOENT) fail_to("write", path);
  } else if (S_ISDIR(status.st_mode)) {
    errno = EISDIR;
    fail_to("write", path);
  } else if (!S_ISREG(status.st_mode)) {
    return;
  }
  if (access(resolved(path).parent_path().c_str(), W_OK) != 0) fail_to("write", path);
}

void write_file(const fs::path& path, std::span<const std::string_view> parts) {
  std::error_code error;
  if (fs::is_other(path, error)) {  // a device or a pipe must not be replaced
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!write_all(file, parts)) fail_to("write", path);
    return;
  }
  const fs::path place = resolved(path);  // a link stays a link
  const fs::path temporary = temporary_beside(place);
  const bool written =
      write_unnamed(place.parent_path(), temporary, parts) ||
      write_all(Descriptor(open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)), parts);
  if (struct stat old{}; written && stat(place.c_str(), &old) == 0) chmod(temporary.c_str(), old.st_mode & 0777);
  if (!written || rename(temporary.c_str(), place.c_str()) != 0) {
    const int code = errno;
    unlink(temporary.c_str());
    errno = code;
    fail_to("write", path);
  }
}

fs::path temporary_beside(const fs::path& path) {
  // Containers that share a folder also share process numbers.
  std::random_device entropy;
  return path.parent_path() / fmt::format(".kiln-{:08x}{:08x}.part", entropy(), entropy());
}

fs::path resolved(const fs::path& path) {
  constexpr int most_links = 40;
  std::error_code error;
  fs::path place = fs::absolute(path, error);
  for (int links = 0; links < most_links && fs::is_symlink(place, error); ++links) {
    place = place.parent_path() / fs::read_symlink(place, error);
  }
  const fs::path folder = fs::canonical(place.parent_path(), error);
  return error ? place : folder / place.filename();
}

bool file_exists(const fs::path& path) { return access(path.c_str(), F_OK) == 0; }

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

fs::path own_code_file() {
  // For a program, Dl_info's own name is argv[0], which need not be a path.
  static const char marker = 0;
  Dl_info symbol{};
  void* loaded = nullptr;
  const bool is_found = dladdr1(&marker, &symbol, &loaded, RTLD_DL_LINKMAP) != 0;
  const std::string_view library = is_found ? static_cast<const link_map*>(loaded)->l_name : "";
  return library.empty() ? "/proc/self/exe" : library;
}

}  // namespace kiln
