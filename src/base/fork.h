#pragma once

namespace kiln {

/// While one lives, fork() in any other thread waits. A child thus never inherits a held lock or a half-done inference.
/// Guards may nest.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();
};

/// fork() does both by itself. They are for a caller that must let go of a lock while it waits, as Python must of the
/// GIL. Only the parent resumes.
void pause_for_fork();
void resume_after_fork();

/// How many forks lie between the first process and this one. Threads do not survive them.
int fork_generation();

}  // namespace kiln
