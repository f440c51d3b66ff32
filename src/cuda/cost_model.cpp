#include "cuda/cost_model.h"

#include <cmath>
#include <string>

#include "cuda/gpu.h"

namespace kiln::cuda {
namespace {

/// The published figures of one card of a family. docs/gpus.md names their sources.
struct FamilyRates {
  int sm;
  bool has_tensor_cores;
  double multiprocessors, gigahertz, gigabytes_a_second;
  double l2_megabytes;  ///< 0 where it is not known
  double lanes;
  double tensor_products;  ///< of halves, in a multiprocessor's cycle; 0 where mma.sync's rate is not known
  bool has_geforce_cards = false;
};

constexpr FamilyRates family_rates[] = {
    {60, false, 56, 1.480, 732, 4, 64, 0},              // P100
    {61, false, 20, 1.733, 320, 2, 128, 0},             // GTX 1080
    {70, true, 80, 1.530, 900, 6, 64, 512},             // V100
    {72, true, 8, 1.377, 137, 0.5, 64, 512},            // AGX Xavier
    {75, false, 22, 1.785, 336, 1.5, 64, 0},            // GTX 1660 Super
    {75, true, 48, 1.815, 496, 4, 64, 512, true},       // RTX 2080 Super
    {80, true, 108, 1.410, 1555, 40, 64, 1024},         // A100
    {86, true, 46, 1.725, 448, 4, 128, 512, true},      // RTX 3070
    {87, true, 16, 1.300, 205, 4, 128, 1024},           // AGX Orin
    {89, true, 128, 2.520, 1008, 72, 128, 512, true},   // RTX 4090
    {100, true, 148, 1.965, 8000, 0, 128, 0},           // B200
    {103, true, 148, 2.032, 8000, 0, 128, 0},           // B300
    {110, true, 20, 1.570, 273, 0, 128, 0},             // Thor
    {120, true, 170, 2.407, 1792, 96, 128, 512, true},  // RTX 5090
    {121, true, 48, 2.418, 273, 0, 128, 512}};          // GB10, which has sm_120's multiprocessors

/// A GPU that is not there has only its architecture's name, and is taken for the commonest kind.
bool may_be_geforce(const Gpu& gpu) {
  return gpu.name.starts_with("sm_") || gpu.name.find("GeForce") != std::string::npos;
}

}  // namespace

CostModel cost_model_for(const Gpu& gpu) {
  constexpr double instruction_products = 16 * 8 * 16, usable_l2_share = 0.6, hopper_multiprocessors = 132;
  CostModel costs;
  for (const FamilyRates& card : family_rates) {
    if (card.sm != gpu.sm || card.has_tensor_cores != gpu.has_tensor_cores()) continue;
    costs.dram_rate_per_sm = card.gigabytes_a_second / card.gigahertz / card.multiprocessors;
    costs.dram_rate = costs.dram_rate_per_sm * gpu.multiprocessors;
    const double l2_per_sm = card.l2_megabytes > 0 ? usable_l2_share * card.l2_megabytes * 1e6 / card.multiprocessors
                                                   : costs.l2_capacity / hopper_multiprocessors;
    costs.l2_capacity = l2_per_sm * gpu.multiprocessors;
    costs.lanes = card.lanes;
    if (card.tensor_products > 0) costs.mma_instruction = instruction_products / card.tensor_products;
    if (card.has_geforce_cards && may_be_geforce(gpu)) costs.fp32_sums_slowdown = 2;
  }
  return costs;
}

double four_norm(std::initializer_list<double> values) {
  double sum = 0;
  for (const double value : values) sum += value * value * value * value;
  return std::sqrt(std::sqrt(sum));
}

}  // namespace kiln::cuda
