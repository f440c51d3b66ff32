#include "cuda/codegen/epilogue.h"

#include <algorithm>
#include <map>

#include "cuda/codegen/formula_code.h"
#include "plan/layer_info.h"

namespace kiln::cuda {
namespace {

constexpr int64_t widest_pack = 8;
constexpr int block_axis = 3, channel_axis = 4;

bool compute_the_same(const Store& a, const Store& b, const Plan& plan) {
  const Formula &x = a.formula, &y = b.formula;
  return a.blocks == b.blocks && a.first == b.first && x.destination.shape == y.destination.shape && x.code == y.code &&
         x.operands == y.operands && plan.type(x.destination) == plan.type(y.destination) &&
         plan.buffers[x.destination.buffer].narrowed == plan.buffers[y.destination.buffer].narrowed;
}

enum class Form : uint8_t {
  by_pattern,
  in_runs,
  any_width,  ///< the code depends neither on the number of channels nor on alignment
};

class EpilogueWriter {
 public:
  EpilogueWriter(Stores stores, int64_t channels, KernelBuilder& kernel, const std::optional<Forwarded>& forwarded,
                 Form form, OnChip on_chip = {})
      : all_(stores),
        channels_(channels),
        kernel_(kernel),
        plan_(kernel.context().plan),
        forwarded_(forwarded),
        on_chip_(std::move(on_chip)),
        packs_(store_pattern(stores, channels) == StorePattern::packs),
        in_runs_(form == Form::in_runs),
        any_width_(form == Form::any_width) {}

  std::string write() {
    std::vector<bool> written(all_.size());
    for (size_t i = 0; i < all_.size(); ++i) {
      if (written[i]) continue;
      std::vector<size_t> alike;
      for (size_t j = i; j < all_.size(); ++j) {
        if (!compute_the_same(all_[i], all_[j], plan_) && j != i) continue;
        written[j] = true;
        alike.push_back(j);
      }
      write_stores(alike, fmt::format("store{}_", i));
    }
    const View& kept = all_[forwarded_ ? forwarded_->store : 0].formula.destination;
    return fmt::format(
        "#include \"range_check.cuh\"\n#include \"scalar.cuh\"\n"
        "using Kept = {};\n{}"
        "struct Place {{ Offset at[{}];{} }};\n"
        "DEVICE void set_vectors(Place& place, const float* first) {{{}}}\n"
        "DEVICE void set_slot(Place& place, char* tensors, uint32_t slot, bool inside) {{{}}}\n"
        "DEVICE Place locate(const Args& args, int n, int y, int x) {{\n  return {{{{{}}}}};\n}}\n"
        "template <int V> struct Operands {{\n{}}};\n"
        "template <int V, int ONLY = -1>\n"
        "DEVICE Operands<V> fetch(const Args& args, const Place& place, Channel channel) {{\n"
        "  Operands<V> operands{{}};\n{}  return operands;\n}}\n"
        "template <int V, int ONLY = -1>\n"
        "DEVICE Pack<Kept, V> store(const Args& args, const Place& place, Channel channel, const float (&sums)[V],"
        " const Operands<V>& operands, RangeCheck& range, bool wanted = true) {{\n  Pack<Kept, V> kept{{}};\n{}  "
        "return kept;\n}}\n"
        "template <int ONLY> DEVICE bool takes(Channel channel) {{\n{}  return false;\n}}\n"
        "DEVICE Kept* run_start(const Args& args, const Place& place, int block, int c = 0) {{ return {}; }}\n"
        "constexpr int SCOPES = {};\n"
        "constexpr bool FETCHES = {};\n",
        device_type(plan_.type(kept)), in_runs_ ? "struct Channel { int block, within; };\n" : "using Channel = int;\n",
        std::max<size_t>(offset_slots_.size(), 1),
        std::string(on_chip_.kept.empty() ? "" : " char* tensors; uint32_t slot; bool inside;") +
            (on_chip_.vectors.empty() ? "" : " const float* vectors;"),
        on_chip_.vectors.empty() ? "" : " place.vectors = first; ",
        on_chip_.kept.empty() ? "" : " place.tensors = tensors, place.slot = slot, place.inside = inside; ", offsets_,
        fetched_members_, fetches_, stores_, takes_, run_start_, scopes_, !fetches_.empty());
  }

 private:
  /// Views of one buffer with the same pixel strides share their entry in Place.
  int offset_slot(const View& view) {
    const bool is_coarse = view.shape[1] != all_[0].formula.destination.shape[1];
    const Shape key{view.buffer, view.strides[0], view.strides[1], view.strides[2], is_coarse ? 1 : 0};
    const auto [entry, is_new] = offset_slots_.emplace(key, offset_slots_.size());
    if (is_new) {
      const char* const coordinates[] = {"n", "y", "x"};
      for (int axis = 0; axis < block_axis; ++axis) {
        const std::string name = fmt::format("place{}_{}", entry->second, coordinates[axis]);
        offsets_ += fmt::format("{} * {}{}",
                                is_coarse && axis > 0 ? fmt::format("({} >> 1)", coordinates[axis]) : coordinates[axis],
                                kernel_.size(name, view.strides[axis]), axis + 1 < block_axis ? " + " : ", ");
      }
    }
    return entry->second;
  }

  struct Access {
    std::string address;  ///< of the element at `block` and `c`
    std::string channel_stride;
  };

  Access access(const View& view, const std::string& name) {
    const int64_t stride = view.shape[channel_axis] > 1 ? view.strides[channel_axis] : 0;
    Access result;
    result.channel_stride = stride == 0 || stride == 1 ? std::to_string(stride) : kernel_.size(name + "_c", stride);
    std::string offset = fmt::format("place.at[{}] + c * {}", offset_slot(view), result.channel_stride);
    if (view.shape[block_axis] > 1) offset += " + block * " + kernel_.size(name + "_block", view.strides[block_axis]);
    result.address = fmt::format("({} + ({}))", kernel_.pointer(name, view), offset);
    return result;
  }

  const OnChip::Planes* planes_of(const View& view) const {
    const auto found = std::ranges::find(on_chip_.kept, view, &OnChip::Planes::view);
    return found != on_chip_.kept.end() ? &*found : nullptr;
  }

  /// Of the element at `c`.
  std::string address_in(const OnChip::Planes& planes) const {
    const std::string byte =
        fmt::format("({} + uint32_t(c) * {})", planes.first_byte, size_of(plan_.type(planes.view)));
    return fmt::format("place.tensors + swizzled({0}, {1} + place.slot * {0} + {2} % {0}) + {2} / {0} * {3}",
                       planes.row_bytes, planes.at, byte, planes.plane_bytes);
  }

  /// Opens a scope for the channels that `store` takes, with `block` and `c` counted as its views count them.
  std::string open_scope(const Store& store) {
    const auto number = [&](std::string_view name, int64_t value) {
      return any_width_ ? kernel_.size(fmt::format("scope{}_{}", scopes_, name), value) : std::to_string(value);
    };
    const std::string first = number("first", store.first);
    const std::string place =
        in_runs_ ? fmt::format("block = uint32_t(channel.block) % {}, c = channel.within - {}", store.blocks, first)
        : store.blocks == 1 ? fmt::format("block = 0, c = channel - {}", first)
                            : fmt::format("block = channel / {0}, c = channel % {0} - {1}",
                                          number("block", channels_ / store.blocks), first);
    return fmt::format("  if (const int {}; (ONLY < 0 || ONLY == {}) && block < {} && uint32_t(c) < {}) {{\n", place,
                       scopes_, store.blocks, number("taken", store.formula.destination.shape[channel_axis]));
  }

  /// What happens to the `results` of a store.
  std::string deliver(size_t index, const std::string& name) {
    const Store& store = all_[index];
    if (in_runs_) {
      if (store.first == 0) run_start_ = access(store.formula.destination, name).address;
      return "    kept.set(results);\n";
    }
    std::string code;
    if (forwarded_ && forwarded_->store == index) {
      code = fmt::format("    if (uint32_t(channel - {}) < {}) kept.set(results);\n", forwarded_->first_channel,
                         forwarded_->channels);
      if (!forwarded_->is_stored) return code;
    }
    if (const OnChip::Planes* planes = planes_of(store.formula.destination)) {
      code = fmt::format("    keep_pack<{}>({}, {}, results);\n", device_type(plan_.type(planes->view)),
                         planes->is_padded ? "place.inside" : "true", address_in(*planes));
      if (std::ranges::count(on_chip_.unstored, planes->view) > 0) return code;
    }
    return code +
           fmt::format("    store_pack_if(wanted, {}, results);\n", access(store.formula.destination, name).address);
  }

  void write_stores(const std::vector<size_t>& alike, const std::string& prefix) {
    const Store& store = all_[alike.front()];
    const Formula& formula = store.formula;
    FormulaInputs inputs{.prefix = prefix, .sum = "sums[i]", .sum_is_halved = on_chip_.halves_sums};
    std::string early_loads, late_loads;
    for (size_t i = 0; i < formula.operands.size(); ++i) {
      const View& view = formula.operands[i];
      const std::string name = fmt::format("{}in{}", prefix, i);
      const auto vector = std::ranges::find(on_chip_.vectors, view);
      if (vector != on_chip_.vectors.end()) {
        late_loads += fmt::format("    const auto {} = load_pack<V>(place.vectors + {} * BLOCK_COLUMNS + channel);\n",
                                  name, vector - on_chip_.vectors.begin());
        inputs.operands.push_back(name + "[i]");
        continue;
      }
      if (const OnChip::Planes* planes = planes_of(view)) {
        inputs.packs[i] = name;
        late_loads += fmt::format("    const auto {} = load_pack<V>(reinterpret_cast<const {}*>({}));\n", name,
                                  device_type(plan_.type(view)), address_in(*planes));
        inputs.operands.push_back(name + "[i]");
        continue;
      }
      const Access from = access(view, name);
      const bool is_constant = plan_.buffers[view.buffer].kind == Buffer::Kind::constant;
      if (any_width_ ? from.channel_stride != "1" : packs_ && !takes_packs(view)) {
        inputs.operands.push_back(fmt::format("widen({}[i * {}])", from.address, from.channel_stride));
      } else if (packs_ && is_constant && !any_width_) {
        late_loads += fmt::format("    const auto {} = load_pack<V>({});\n", name, from.address);
        inputs.operands.push_back(name + "[i]");
      } else {
        fetched_members_ += fmt::format("  Pack<{}, V> {};\n", device_type(plan_.type(view)), name);
        early_loads += fmt::format("    operands.{} = load_pack<V>({});\n", name, from.address);
        inputs.packs[i] = "operands." + name;
        inputs.operands.push_back(fmt::format("operands.{}[i]", name));
      }
    }
    const std::string scope = open_scope(store);
    if (!early_loads.empty()) fetches_ += scope + early_loads + "  }\n";

    stores_ += scope + late_loads;
    stores_ += fmt::format(
        "    {} results[V];\n#pragma unroll\n    for (int i = 0; i < V; ++i) {{\n{}results[i] = result;\n    }}\n",
        result_type(formula, inputs), formula_code(formula, inputs, kernel_));
    if (plan_.buffers[formula.destination.buffer].narrowed) {
      kernel_.check_range();
      stores_ += "    range.add(results, wanted);\n";
    }
    for (const size_t index : alike) stores_ += deliver(index, fmt::format("{}out{}", prefix, index));
    stores_ += "  }\n";
    takes_ += scope + "    return true;\n  }\n";
    ++scopes_;
  }

  Stores all_;
  int64_t channels_;
  KernelBuilder& kernel_;
  const Plan& plan_;
  const std::optional<Forwarded>& forwarded_;
  OnChip on_chip_;
  bool packs_, in_runs_, any_width_;
  std::map<Shape, int> offset_slots_;
  std::string offsets_, fetched_members_, fetches_, stores_, takes_, run_start_ = "nullptr";
  int scopes_ = 0;
};

}  // namespace

bool takes_packs(const View& view) {
  if (view.strides.back() != 1 || view.offset % widest_pack != 0) return false;
  for (int axis = 0; axis + 1 < view.rank(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] % widest_pack != 0) return false;
  }
  return true;
}

StorePattern store_pattern(Stores stores, int64_t channels) {
  bool packs = true;
  int64_t along_channels = 0, across_channels = 0;
  for (const Store& store : stores) {
    const View& view = store.formula.destination;
    const int64_t taken = view.shape[channel_axis];
    packs &= channels / store.blocks % (store.blocks > 1 ? widest_pack : 1) == 0 && store.first % widest_pack == 0 &&
             taken % widest_pack == 0 && takes_packs(view);
    (taken > 1 && view.strides[channel_axis] == 1 ? along_channels : across_channels) += store.blocks * taken;
  }
  if (packs) return StorePattern::packs;
  return along_channels >= across_channels ? StorePattern::channels : StorePattern::pixels;
}

int64_t run_length(Stores stores, int64_t channels) {
  std::map<int64_t, const Store*> in_order;
  for (const Store& store : stores) in_order.emplace(store.first, &store);
  const Store& start = *in_order.begin()->second;
  const View& lead = start.formula.destination;
  const int64_t length = channels / start.blocks;
  bool whole = in_order.size() == stores.size() && (lead.shape[2] == 1 || lead.strides[2] == length);
  int64_t covered = 0;
  for (const auto& [first, store] : in_order) {
    const View& view = store->formula.destination;
    whole &= first == covered && store->blocks == start.blocks && view.buffer == lead.buffer &&
             view.offset == lead.offset + first && (view.shape[channel_axis] == 1 || view.strides[channel_axis] == 1) &&
             std::equal(view.strides.begin(), view.strides.begin() + channel_axis, lead.strides.begin());
    covered += view.shape[channel_axis];
  }
  return whole && covered == length ? length : 0;
}

void add_stores(Stores stores, int64_t channels, KernelBuilder& kernel, const std::optional<Forwarded>& forwarded,
                bool in_runs, const OnChip& on_chip) {
  kernel.constant("STORE_PATTERN", static_cast<int>(store_pattern(stores, channels)));
  kernel.code(
      EpilogueWriter(stores, channels, kernel, forwarded, in_runs ? Form::in_runs : Form::by_pattern, on_chip).write());
}

void add_result_shape(const OpStep& step, KernelBuilder& kernel) {
  const Shape result = result_shape(step);
  kernel.size("batch", result[0]);
  kernel.divisor("out_height", result[1]);
  kernel.divisor("out_width", result[2]);
}

bool stores_packs(const OpStep& step) {
  bool packs = store_pattern(step.stores, result_shape(step).back()) == StorePattern::packs;
  for (const Store& store : step.stores) {
    for (const View& view : store.formula.operands) packs &= view.strides.back() != 1 || takes_packs(view);
  }
  return packs;
}

void add_stores(const OpStep& step, KernelBuilder& kernel) {
  add_result_shape(step, kernel);
  kernel.code(EpilogueWriter(step.stores, result_shape(step).back(), kernel, std::nullopt, Form::any_width).write());
  kernel.code("#include \"row_stores.cuh\"\n");
}

}  // namespace kiln::cuda
