// The usual depthwise convolutions. They do too little arithmetic to pay for a patch, so they read their input in
// place.

#include "cpu/conv/conv_layer.h"

namespace kiln::cpu {
namespace {

class SlidingConv final : public ConvLayer {
 public:
  explicit SlidingConv(const ConvParts& parts)
      : ConvLayer(parts),
        slide_(slide_for(problem, machine)),
        sums_at_(scratch().add<float>(sliding_tile * layout.widest())) {
    const int64_t rows = problem.batch * problem.y.output;
    const int64_t row_bytes = problem.y.stride * problem.x.input * problem.channels * step_bytes;
    const int64_t fitting = (int64_t{parts.choice.block} << 10) / std::max<int64_t>(row_bytes, 1);
    bands_ = Split(rows, std::max<int64_t>(std::min(fitting, rows / (machine.threads * tasks_per_thread)), 1));
    divide_work(bands_.parts, std::ssize(layout.panels));
  }

  std::string tactic() const override { return fmt::format("depthwise sliding {}x{}", bands_.size, layout.widest()); }

  bool takes_rows() const override { return true; }

  void run_rows(Bases bases, int64_t image, int64_t first, int64_t end, char* memory) const override {
    for (const Panel& panel : layout.panels) {
      for (int64_t row = first; row < end; ++row) compute_row(bases, image * problem.y.output + row, panel, memory);
    }
  }

 private:
  void run_part(Bases bases, int64_t band, int64_t panel, Worker& worker) const override {
    for (int64_t i = 0; i < bands_.count(band); ++i) {
      compute_row(bases, bands_.first(band) + i, layout.panels[panel], worker.scratch);
    }
  }

  /// `index` counts the output's rows through all images.
  SlidingRow row_at(Bases bases, int64_t index, const Panel& panel, char* memory) const {
    const ConvAxis& y = problem.y;
    const int64_t top = index % y.output * y.stride - y.pad;
    const int64_t first = std::clamp<int64_t>(ceil_div(-top, y.dilation), 0, y.kernel);
    const int64_t end = std::clamp(ceil_div(y.input - top, y.dilation), first, y.kernel);
    const int64_t start = first < end ? (top + first * y.dilation) * y.pitch : 0;
    const auto* weights = reinterpret_cast<const float*>(weights_at(layout.bytes_before(panel.column)));
    return {.input = input_at(bases, index / y.output * problem.batch_pitch + start + panel.channel),
            .row_pitch = y.dilation * y.pitch,
            .pixel_pitch = problem.x.pitch,
            .height = end - first,
            .width = problem.x.input,
            .channels = panel.count,
            .weights = weights + first * problem.x.kernel * panel.width,
            .bias = &bias[panel.column],
            .sums = part_at<float>(memory, sums_at_),
            .pitch = panel.width};
  }

  void compute_row(Bases bases, int64_t index, const Panel& panel, char* memory) const {
    const ConvAxis& x = problem.x;
    const SlidingRow row = row_at(bases, index, panel, memory);
    SlidingRow aimed = row;
    Sums sums{row.sums, row.pitch, index * x.output, x.output, panel.first, panel.count};
    std::optional<Finishing> finishing = finish_in_one_pass(bases, sums);
    for (int64_t done = 0; done < x.output; done += sliding_tile, sums.first_pixel += sliding_tile) {
      sums.pixels = std::min<int64_t>(x.output - done, sliding_tile);
      const bool is_stored = finishing && sums.pixels == sliding_tile && aim_at_target(aimed, *finishing, panel);
      slide_(is_stored ? aimed : row, done * x.stride - x.pad);
      if (!finishing) {
        finish(bases, sums, memory);
        continue;
      }
      FinishBlock& block = finishing->block;
      block.pixels = sums.pixels;
      if (!is_stored) finishing->finish(*finishing->post_ops, block);
      block.target += block.pixels * block.target_pitch;
      block.residual += block.pixels * block.residual_pitch;
    }
  }

  Slide slide_;
  int64_t sums_at_;
  Split bands_;  ///< of output rows
};

}  // namespace

ConvLayerPtr make_sliding_conv(const ConvParts& parts) { return std::make_shared<SlidingConv>(parts); }

}  // namespace kiln::cpu
