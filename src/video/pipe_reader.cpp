#include "video/pipe_reader.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace kiln::video {

PipeReader::PipeReader(const std::string& path, const std::atomic<bool>& stop, std::string start)
    : descriptor_(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)),
      stop_(stop),
      start_(std::move(start)),
      has_had_writer_(!start_.empty()) {
  if (descriptor_ < 0) fail("cannot open it: {}", std::generic_category().message(errno));
}

PipeReader::~PipeReader() { close(descriptor_); }

size_t PipeReader::read(void* target, size_t most) {
  constexpr int milliseconds_between_looks = 50;
  if (given_of_start_ < start_.size()) {
    const size_t count = start_.copy(static_cast<char*>(target), most, given_of_start_);
    given_of_start_ += count;
    return count;
  }
  while (!stop_) {
    // A pipe that waits for its first writer reads like one that has ended.
    const ssize_t count = ::read(descriptor_, target, most);
    if (count > 0 || (count < 0 && errno == EAGAIN)) has_had_writer_ = true;
    if (count >= 0 && has_had_writer_) return count;
    if (count < 0 && errno != EAGAIN && errno != EINTR) return 0;
    pollfd wanted{.fd = descriptor_, .events = POLLIN};
    if (poll(&wanted, 1, milliseconds_between_looks) > 0) has_had_writer_ = true;
  }
  return 0;
}

}  // namespace kiln::video
