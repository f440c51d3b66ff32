#include "track/assignment.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace kiln::track {
namespace {

using Rows = std::vector<std::vector<Pairing>>;

double best_by_trying_all(const Rows& rows, size_t row, unsigned taken) {
  if (row == rows.size()) return 0;
  double best = best_by_trying_all(rows, row + 1, taken);
  for (const auto [column, gain] : rows[row]) {
    if ((taken >> column & 1) == 0)
      best = std::max(best, gain + best_by_trying_all(rows, row + 1, taken | 1U << column));
  }
  return best;
}

TEST(Assignment, GainsAsMuchAsTryingAll) {
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp)
  for (int round = 0; round < 2000; ++round) {
    const int columns = static_cast<int>(random() % 7);
    Rows rows(random() % 7);
    for (std::vector<Pairing>& row : rows) {
      for (int column = 0; column < columns; ++column) {
        // Few values make ties.
        if (random() % 3 != 0)
          row.push_back({column, static_cast<double>(1 + random() % (round % 2 == 0 ? 3 : 1000)) / 7});
      }
    }
    const std::vector<int> chosen = best_assignment(rows, columns);
    double total = 0;
    for (size_t row = 0; row < rows.size(); ++row) {
      if (chosen[row] < 0) continue;
      ASSERT_EQ(std::ranges::count(chosen, chosen[row]), 1);
      const auto pairing = std::ranges::find(rows[row], chosen[row], &Pairing::column);
      ASSERT_NE(pairing, rows[row].end());
      total += pairing->gain;
    }
    ASSERT_NEAR(total, best_by_trying_all(rows, 0, 0), 1e-9) << "round " << round;
  }
}

}  // namespace
}  // namespace kiln::track
