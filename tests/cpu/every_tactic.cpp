#include "cpu/every_tactic.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <tuple>

#include "base/text.h"
#include "cpu/backend.h"
#include "cpu/conv/chain.h"
#include "cpu/executable.h"
#include "cpu/float_mode.h"
#include "passes/optimize.h"
#include "plan/lower.h"
#include "plan/reference.h"

namespace kiln::test {
namespace {

constexpr int threads = 2;
constexpr int nan_byte = 0xff;

/// Bytes that end at a page without access, after others that must keep their pattern.
class Guarded {
 public:
  explicit Guarded(int64_t bytes) : page_(getpagesize()), usable_(round_up(bytes, page_) + page_) {
    mapping_ =
        static_cast<char*>(mmap(nullptr, usable_ + page_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(mapping_ + usable_, page_, PROT_NONE);
    std::memset(mapping_, nan_byte, usable_);
    data_ = mapping_ + usable_ - bytes;
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() {
    EXPECT_TRUE(std::memcmp(mapping_, mapping_ + 1, data_ - mapping_ - 1) == 0) << "written before a buffer's start";
    munmap(mapping_, usable_ + page_);
  }

  char* data() const { return data_; }

 private:
  int64_t page_, usable_;
  char* mapping_ = nullptr;
  char* data_ = nullptr;
};

Tensor filled(const Buffer& buffer, const Tensor& values) {
  Tensor tensor(buffer.type, buffer.shape);
  if (values) {
    std::memcpy(tensor.data(), values.data(), tensor.bytes());
  } else {
    std::memset(tensor.data(), buffer.type == DataType::boolean ? 0 : nan_byte, tensor.bytes());
  }
  return tensor;
}

std::vector<cpu::LayerPtr> layers_for(const Plan& plan, const Step& step, const cpu::Machine& machine) {
  const auto* conv = std::get_if<ConvStep>(&step.work);
  if (conv == nullptr) return {cpu::make_layer(plan, step, machine)};
  cpu::WeightStore store;
  std::vector<cpu::LayerPtr> layers;
  std::set<std::string> tactics;
  for (const cpu::Choice& choice : cpu::all_choices(cpu::ConvProblem(plan, *conv), machine)) {
    cpu::LayerPtr layer = cpu::make_conv(plan, *conv, choice, machine, store);
    if (tactics.insert(layer->tactic()).second) layers.push_back(std::move(layer));
  }
  return layers;
}

bool touches(const Plan& plan, const Step& step, DataType type) {
  const auto has_type = [&](const View& view) { return plan.type(view) == type; };
  return std::ranges::any_of(reads(step), has_type) || std::ranges::any_of(writes(step), has_type);
}

/// Leaves out the instruction sets that have the same kernels for the step as another has.
std::vector<cpu::Isa> isas_for(const Plan& plan, const Step& step) {
  const bool has_bfloats = touches(plan, step, DataType::bfloat16);
  const bool multiplies_bytes = std::holds_alternative<ConvStep>(step.work) && touches(plan, step, DataType::int8);
  const auto* conv = std::get_if<ConvStep>(&step.work);
  const bool rounds_operands = conv != nullptr && conv->operand == DataType::float16;
  const auto kernels_of = [&](const cpu::Isa& isa) {
    return std::tuple(isa.kernels, multiplies_bytes ? isa.int8 : nullptr, has_bfloats ? isa.bfloat16 : nullptr,
                      has_bfloats || multiplies_bytes ? isa.tiles : nullptr, rounds_operands ? isa.halves : nullptr);
  };
  std::vector<cpu::Isa> isas;
  for (const cpu::Isa& isa : cpu::available_isas()) {
    if (std::ranges::count(isas, kernels_of(isa), kernels_of) == 0) isas.push_back(isa);
  }
  return isas;
}

class StepChecker {
 public:
  StepChecker(const Plan& plan, Tensors inputs, double tolerance) : plan_(plan), tolerance_(tolerance) {
    for (const Buffer& buffer : plan.buffers) {
      expected_.push_back(filled(buffer, buffer.kind == Buffer::Kind::input ? inputs[buffer.port] : buffer.constant));
      expected_bases_.push_back(expected_.back().data());
      bases_.push_back(
          std::memcpy(guarded_.emplace_back(buffer.bytes()).data(), expected_.back().data(), buffer.bytes()));
    }
  }

  void check(const Step& step, std::set<std::string>& tactics) {
    std::map<BufferId, Tensor> before;
    for (const View& view : writes(step))
      before[view.buffer] = filled(plan_.buffers[view.buffer], expected_[view.buffer]);
    run_reference(plan_, step, expected_bases_);
    for (const cpu::Isa& isa : isas_for(plan_, step)) {
      for (const cpu::LayerPtr& layer : layers_for(plan_, step, {isa, threads})) {
        for (const auto& [id, values] : before) std::memcpy(bases_[id], values.data(), values.bytes());
        run(*layer);
        for (const auto& [id, values] : before) {
          if (std::memcmp(bases_[id], expected_bases_[id], values.bytes()) == 0) continue;
          EXPECT_TRUE(is_close(Tensor::borrow(values.type(), values.shape(), bases_[id]), expected_[id], tolerance_))
              << "step " << &step - plan_.steps.data() << ", " << layer->tactic() << " on " << isa.name;
        }
        const std::string tactic = layer->tactic();
        for (const std::string_view word : split(tactic, " ")) tactics.emplace(word);
      }
    }
    for (const auto& [id, values] : before) std::memcpy(bases_[id], expected_bases_[id], values.bytes());
  }

  /// Each round gives the convolutions other choices.
  size_t check_chains(size_t round) {
    const cpu::Machine machine{cpu::available_isas().front(), threads};
    cpu::WeightStore store;
    std::vector<cpu::ConvLayerPtr> convs;
    for (const Step& step : plan_.steps) {
      if (round == 0) run_reference(plan_, step, expected_bases_);
      const auto* conv = std::get_if<ConvStep>(&step.work);
      convs.emplace_back();
      if (conv == nullptr) continue;
      std::vector<cpu::Choice> choices = cpu::all_choices(cpu::ConvProblem(plan_, *conv), machine);
      std::erase_if(choices, [](const cpu::Choice& choice) {
        return choice.form != cpu::Choice::direct || choice.products == cpu::Products::tiles;
      });
      convs.back() = cpu::make_conv(plan_, *conv, choices[round % choices.size()], machine, store);
    }
    size_t longest = 0;
    for (const Group& chain : cpu::find_chains(plan_, convs, 0)) {
      longest = std::max(longest, chain.steps.size());
      if (chain.steps.size() == 1) continue;
      std::ranges::fill(bases_, nullptr);
      for (const View& view : chain.access.reads) bases_[view.buffer] = expected_bases_[view.buffer];
      for (const View& view : chain.access.writes) {
        const Tensor& all = expected_[view.buffer];
        bases_[view.buffer] = std::memcpy(guarded_[view.buffer].data(), all.data(), all.bytes());
      }
      for (const View& view : chain.access.writes) {
        write_view(view, plan_.type(view), bases_[view.buffer], Tensor(plan_.type(view), view.shape));
      }
      const cpu::LayerPtr layer = cpu::make_chain(plan_, chain, convs, machine);
      run(*layer);
      for (const View& view : chain.access.writes) {
        const Tensor& all = expected_[view.buffer];
        EXPECT_TRUE(is_close(Tensor::borrow(all.type(), all.shape(), bases_[view.buffer]), all, tolerance_))
            << layer->tactic();
      }
    }
    return longest;
  }

 private:
  void run(const cpu::Layer& layer) {
    const cpu::KernelFloatMode mode;
    static ThreadPool pool(threads);
    std::deque<Guarded> scratch;
    std::vector<cpu::Worker> workers(threads);
    for (cpu::Worker& worker : workers)
      worker.scratch = scratch.emplace_back(layer.scratch_bytes() + cpu::cache_line_bytes).data();
    layer.run({bases_, pool, workers});
  }

  const Plan& plan_;
  double tolerance_;
  std::vector<Tensor> expected_;
  std::deque<Guarded> guarded_;
  std::vector<void*> expected_bases_, bases_;
};

}  // namespace

Plan cpu_plan(const Graph& graph) { return make_plan(optimize(graph), make_cpu_backend({.threads = 1})->traits()); }

Plan bfloat16_plan(const Graph& graph) {
  PlanTraits traits = make_cpu_backend({.threads = 1})->traits();
  traits.half = true;
  Plan plan = make_plan(optimize(graph), traits);
  for (Step& step : plan.steps) {
    auto* conv = std::get_if<ConvStep>(&step.work);
    if (conv == nullptr || conv->operand != DataType::bfloat16) continue;
    conv->weights = converted(converted(conv->weights, DataType::bfloat16), DataType::float32);
  }
  return plan;
}

size_t check_chains(const Plan& plan, Tensors inputs, double tolerance) {
  constexpr size_t rounds = 6;
  StepChecker checker(plan, inputs, tolerance);
  size_t longest = 0;
  for (size_t round = 0; round < rounds; ++round) longest = std::max(longest, checker.check_chains(round));
  return longest;
}

std::set<std::string> check_every_tactic(const Plan& plan, Tensors inputs, double tolerance) {
  std::set<std::string> tactics;
  StepChecker checker(plan, inputs, tolerance);
  for (const Step& step : plan.steps) checker.check(step, tactics);
  return tactics;
}

}  // namespace kiln::test
