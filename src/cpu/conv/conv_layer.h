#pragma once

#include "cpu/conv/choices.h"
#include "cpu/conv/weights.h"
#include "cpu/epilogue.h"

namespace kiln::cpu {

/// What a convolution's layer is made from.
struct ConvParts {
  const Plan& plan;
  const ConvStep& conv;
  const Machine& machine;
  Choice choice;
  PackedWeights weights;
};

/// What every kind of convolution holds. A task is one part, such as a panel, of one block of pixels. A thread's tasks
/// follow one another, so it prepares a block's input once for all of the parts.
class ConvLayer : public ParallelLayer {
 public:
  int64_t task_count() const final { return blocks_ * parts_ / together_; }

  void run_task(Bases bases, int64_t task, Worker& worker) const final {
    for (int64_t at = task * together_; at < (task + 1) * together_; ++at)
      run_part(bases, at / parts_, at % parts_, worker);
  }

  /// Whether it has run_rows().
  virtual bool takes_rows() const { return false; }
  /// Computes the output rows from `first` up to `end` of one image, and reads no other rows than those need.
  virtual void run_rows(Bases /*bases*/, int64_t /*image*/, int64_t /*first*/, int64_t /*end*/,
                        char* /*memory*/) const {}

  const ConvProblem& sizes() const { return problem; }
  int64_t weight_bytes() const { return layout.bytes(); }

 protected:
  static constexpr int64_t tasks_per_thread = 4;

  explicit ConvLayer(const ConvParts& parts)
      : machine(parts.machine),
        problem(parts.plan, parts.conv),
        layout(problem, parts.choice, machine),
        bias(layout.by_column(parts.conv.bias)),
        products(parts.choice.products),
        input_(parts.plan, with_axes(parts.conv.input, {}), MatrixStack::no_axis, MatrixStack::no_axis),
        weights_(parts.weights),
        epilogue_(parts.plan, parts.conv.stores, parts.conv.weights.shape()[0], machine.isa),
        epilogue_at_(scratch().add<char>(epilogue_.scratch_bytes())) {}

  /// The input's element at an offset from its first.
  char* input_at(Bases bases, int64_t offset) const {
    return static_cast<char*>(input_.at(bases, 0).data) + offset * input_.element_bytes;
  }
  const char* weights_at(int64_t offset) const { return weights_.get() + offset; }
  /// What an int8 column's sum starts from: minus the share that an input's zero point has in it.
  int32_t start_of(int64_t column, int64_t zero) const {
    return static_cast<int32_t>(-zero * reinterpret_cast<const int32_t*>(weights_at(layout.panel_bytes()))[column]);
  }
  void finish(Bases bases, const Sums& sums, char* memory) const { epilogue_.run(bases, sums, memory + epilogue_at_); }

  std::optional<Finishing> finish_in_one_pass(Bases bases, const Sums& sums) const {
    return epilogue_.in_one_pass(bases, sums);
  }

  /// Where the post-ops are a ReLU at most, has a kernel store the panel's sums in their place, with nothing to finish.
  template <class Arguments>
  static bool aim_at_target(Arguments& kernel, const Finishing& finishing, const Panel& panel) {
    const PostOps& post_ops = *finishing.post_ops;
    const ScalarOp op = post_ops.activation.op;
    if (!is_activation_alone(post_ops) || (op != ScalarOp::cast && op != ScalarOp::relu)) return false;
    if (finishing.block.channels != panel.width) return false;
    kernel.sums = part_at<float>(finishing.block.target, 0);
    kernel.pitch = finishing.block.target_pitch / step_bytes;
    kernel.least = op == ScalarOp::relu ? 0 : no_least;
    return true;
  }

  virtual void run_part(Bases bases, int64_t block, int64_t part, Worker& worker) const = 0;

  /// A small layer is one task: it is done before another thread would have fetched its data.
  void divide_work(int64_t blocks, int64_t parts) {
    constexpr int64_t bytes_worth_threads = 512 << 10;
    blocks_ = blocks;
    parts_ = parts;
    together_ = problem.pixels() * layout.panel_bytes() < bytes_worth_threads ? blocks * parts : 1;
  }

  bool is_paired() const { return products == Products::paired; }
  /// For paired products: makes rows ready, with this layer's depth and factors.
  void balance(BalancedRows rows) const {
    rows.depth = layout.depth;
    rows.factors = reinterpret_cast<const float*>(weights_at(layout.panel_bytes()));
    machine.isa.paired->balance_rows(rows);
  }

  /// Has `product` prefetch up to `bytes` from `start` on.
  void fetch_during(Product& product, const char* start, int64_t bytes) const {
    const TileRows& rows = is_paired() ? machine.isa.paired->tile_rows : machine.kernels().tile_rows;
    const int64_t tiles = ceil_div(product.row_count, rows.by_vectors[product.vectors]);
    product.ahead = start;
    product.ahead_step =
        static_cast<int>(std::min(ceil_div(bytes, tiles * product.tap_count * product.steps), cache_line_bytes));
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes): all are constant
  const Machine machine;
  const ConvProblem problem;
  const WeightLayout layout;
  const std::vector<float> bias;
  const Products products;
  // NOLINTEND(*-non-private-member-variables-in-classes)

 private:
  static bool is_activation_alone(const PostOps& post_ops) {
    return post_ops.table == nullptr && post_ops.affine.scale == nullptr && post_ops.residual_scale == nullptr &&
           !post_ops.relu && post_ops.type == DataType::float32;
  }

  MatrixStack input_;
  PackedWeights weights_;
  Epilogue epilogue_;
  int64_t epilogue_at_;
  int64_t blocks_ = 0, parts_ = 1, together_ = 1;
};

using ConvLayerPtr = std::shared_ptr<const ConvLayer>;

ConvLayerPtr make_direct_conv(const ConvParts& parts);
ConvLayerPtr make_winograd_conv(const ConvParts& parts);
ConvLayerPtr make_sliding_conv(const ConvParts& parts);
ConvLayerPtr make_tile_conv(const ConvParts& parts);

inline ConvLayerPtr make_conv(const Plan& plan, const ConvStep& conv, const Choice& choice, const Machine& machine,
                              WeightStore& store) {
  const ConvProblem problem(plan, conv);
  const ConvParts parts{plan, conv, machine, choice, store.find_or_pack(conv.weights, problem, choice, machine)};
  if (choice.products == Products::tiles) return make_tile_conv(parts);
  if (choice.form != Choice::direct) return make_winograd_conv(parts);
  return slide_for(problem, machine) != nullptr ? make_sliding_conv(parts) : make_direct_conv(parts);
}

}  // namespace kiln::cpu
