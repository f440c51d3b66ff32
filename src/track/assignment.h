#pragma once

#include <vector>

namespace kiln::track {

/// A column that a row may be paired with, and what that gains, which is above 0.
struct Pairing {
  int column = 0;
  double gain = 0;
};

/// For each row its column, or -1, so that no column serves twice and the gains add up to the most.
std::vector<int> best_assignment(const std::vector<std::vector<Pairing>>& rows, int columns);

}  // namespace kiln::track
