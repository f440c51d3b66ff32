#include "cuda/runtime/library_copies.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <string>

namespace kiln::cuda {
namespace {

constexpr int users_of_a_copy = 6;
constexpr size_t most_copies = 4;  // each takes the file's size in memory

/// The loader opens a file only once, so this opens a copy of it in memory. Null on failure.
void* open_again(void* library) {
  const link_map* loaded = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) return nullptr;
  const int original = open(loaded->l_name, O_RDONLY | O_CLOEXEC), copy = memfd_create("kiln-nvrtc", MFD_CLOEXEC);
  constexpr size_t piece = 1 << 30;
  ssize_t sent = original >= 0 && copy >= 0 ? 1 : -1;
  while (sent > 0) sent = sendfile(copy, original, nullptr, piece);
  void* const handle = sent == 0 ? dlopen(("/proc/self/fd/" + std::to_string(copy)).c_str(), RTLD_NOW) : nullptr;
  if (original >= 0) close(original);
  // An open copy keeps its number, since the loader knows it by that name.
  if (handle == nullptr && copy >= 0) close(copy);
  return handle;
}

}  // namespace

std::shared_ptr<void> LibraryCopies::borrow(const std::function<void(void*)>& prepare) {
  const std::lock_guard lock(mutex_);
  Copy* chosen = &*std::min_element(copies_.begin(), copies_.end(),
                                    [](const Copy& a, const Copy& b) { return a.users < b.users; });
  if (chosen->users >= users_of_a_copy && may_copy_) {
    void* const handle = open_again(copies_.front().handle);
    if (handle != nullptr) chosen = &copies_.emplace_back(Copy{handle});
    may_copy_ = handle != nullptr && copies_.size() < most_copies;
  }
  if (!chosen->is_prepared) prepare(chosen->handle);
  chosen->is_prepared = true;
  ++chosen->users;
  return {chosen->handle, [this, chosen](void*) {
            const std::lock_guard returning(mutex_);
            --chosen->users;
          }};
}

}  // namespace kiln::cuda
