#include "track/assignment.h"

#include <algorithm>
#include <cmath>
#include <utility>

// The Hungarian method, by shortest augmenting paths. A box overlaps few others, so a search visits only the columns
// that it reaches. Each row has a further column of its own, which stands for staying unpaired.

namespace kiln::track {

std::vector<int> best_assignment(const std::vector<std::vector<Pairing>>& rows, int columns) {
  struct Column {
    double price = 0, distance = INFINITY;
    int row = -1, reached_from = -1;
    bool is_settled = false;
  };
  const int row_count = static_cast<int>(rows.size());
  std::vector<Column> all(columns + row_count);
  std::vector<int> chosen(row_count, -1), reached;
  std::vector<double> row_prices(row_count, 0);

  for (int start = 0; start < row_count; ++start) {
    int end = -1;
    double distance = 0;
    for (int row = start; row >= 0; row = all[end].row) {
      const auto relax = [&](int index, double gain) {
        Column& column = all[index];
        const double through_row = distance - gain - row_prices[row] - column.price;
        if (column.is_settled || through_row >= column.distance) return;
        if (std::isinf(column.distance)) reached.push_back(index);
        column.distance = through_row;
        column.reached_from = row;
      };
      for (const Pairing& pairing : rows[row]) relax(pairing.column, pairing.gain);
      relax(columns + row, 0);
      end = std::ranges::min(reached, {},
                             [&](int index) { return std::pair(all[index].is_settled, all[index].distance); });
      all[end].is_settled = true;
      distance = all[end].distance;
    }

    row_prices[start] += distance;
    for (const int index : reached) {
      Column& column = all[index];
      if (column.is_settled && column.row >= 0) {
        row_prices[column.row] += distance - column.distance;
        column.price -= distance - column.distance;
      }
      column.distance = INFINITY;
      column.is_settled = false;
    }
    reached.clear();
    while (end >= 0) {
      all[end].row = all[end].reached_from;
      end = std::exchange(chosen[all[end].row], end);
    }
  }
  std::ranges::replace_if(chosen, [&](int column) { return column >= columns; }, -1);
  return chosen;
}

}  // namespace kiln::track
