#include "cli/interruption.h"

#include <atomic>
#include <chrono>
#include <csignal>

namespace kiln::cli {
namespace {

std::atomic<int> noted_signal = 0;
std::atomic<std::chrono::steady_clock::time_point> noted_at;

void end_by(int number) {
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void note_signal(int number) {
  // `timeout` sends its signal twice: to the program, and to its group.
  constexpr auto same_request = std::chrono::milliseconds(500);
  const auto now = std::chrono::steady_clock::now();
  if (noted_signal == 0) {
    noted_at = now;
    noted_signal = number;
  } else if ((number == SIGINT || number == SIGTERM) && now > noted_at.load() + same_request) {
    end_by(number);
  }
}

}  // namespace

void defer_interruptions() {
  for (const int number : {SIGINT, SIGTERM, SIGPIPE, SIGHUP}) {
    const bool is_under_nohup = std::signal(number, note_signal) == SIG_IGN && number == SIGHUP;
    if (is_under_nohup) std::signal(number, SIG_IGN);
  }
}

bool is_interrupted() { return noted_signal != 0; }

void end_if_interrupted() {
  if (is_interrupted()) end_by(noted_signal);
}

}  // namespace kiln::cli
