#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "quant/histogram.h"
#include "quant/linear_ranges.h"
#include "quant/range_table.h"

namespace kiln {

/// The named values that lead to a convolution, but for those that a fused layer never stores and those that are only
/// other values moved. The inputs of linear layers are among them.
std::vector<ValueId> values_to_calibrate(const Graph& graph);

/// Finds ranges from samples of tensors, in memory that does not grow with their number.
class Calibrator {
 public:
  explicit Calibrator(const Int8Options& options) : method_(options.method), percentile_(options.percentile) {}

  /// Takes one sample of each of `values`.
  void observe(const Graph& graph, std::span<const ValueId> values, Tensors samples, int threads);
  /// Also gives a range to what `graph` only moves or joins, for tools that want one for every tensor.
  RangeTable finish(const Graph& graph) const;

 private:
  struct Record {
    std::vector<std::string> names;
    std::vector<Histogram> histograms;  ///< one for each channel, or one in all; none for what only has `linear`
    std::optional<ChannelStatistics> linear;
  };

  Record& record_for(const Value& value);
  TensorRange range_of(const Record& record, bool is_shortcut = false) const;
  void add_linear_ranges(const Graph& graph, RangeTable& table) const;

  CalibrationMethod method_;
  double percentile_;
  std::map<std::string, Record> records_;  ///< by a value's first name
};

}  // namespace kiln
