#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace kiln::cuda {

/// Spreads threads over copies of a shared library, each with globals and locks of its own. NVRTC parses under one
/// lock, for a tenth of a compilation, so a single copy keeps fewer than ten cores busy.
class LibraryCopies {
 public:
  /// `library` is a handle from dlopen().
  explicit LibraryCopies(void* library) : copies_{{library}} {}

  /// A handle to use while the pointer lives. Where no further copy can be made, it is a crowded one. Each copy
  /// is given to `prepare` once, before anyone uses it.
  std::shared_ptr<void> borrow(const std::function<void(void*)>& prepare);

 private:
  struct Copy {
    void* handle;
    int users = 0;
    bool is_prepared = false;
  };

  std::mutex mutex_;
  std::deque<Copy> copies_;
  bool may_copy_ = true;
};

}  // namespace kiln::cuda
