#pragma once

#include <optional>
#include <vector>

#include "cpu/formula/post_ops.h"
#include "cpu/formula/program.h"

namespace kiln::cpu {

/// Some channels of consecutive pixels of a heavy step's result. Pixels are counted through the whole batch.
struct Sums {
  float* data = nullptr;
  int64_t pitch = 0;
  int64_t first_pixel = 0, pixels = 0;
  int64_t first_channel = 0, channels = 0;
};

/// Takes a heavy step's sums through its stores.
class Epilogue {
 public:
  Epilogue(const Plan& plan, std::span<const Store> stores, int64_t channels, const Isa& isa);

  int64_t scratch_bytes() const;
  void run(Bases bases, const Sums& sums, char* scratch) const;
  /// What run() would do, if that is one call of a finishing kernel.
  std::optional<Finishing> in_one_pass(Bases bases, const Sums& sums) const;

 private:
  /// One block of one store.
  struct Segment {
    int64_t first_channel = 0;
    Program program;
    std::shared_ptr<const MatchedPostOps> matched;  ///< takes the program's place, if there is one
  };

  template <class Visit>
  void for_each_region(const Sums& sums, const Visit& visit) const;
  static Finishing finishing_of(const Segment& segment, Bases bases, const Region& region, const Matrix& sums);

  std::vector<Segment> segments_;
};

}  // namespace kiln::cpu
