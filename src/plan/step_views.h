#pragma once

#include <variant>

#include "plan/plan.h"

// Visits a step's views in place. `AnyStep` is Step or const Step.
namespace kiln {

template <class AnyStep, class Visit>
void for_each_read(AnyStep& step, Visit&& visit) {
  if (auto* map = std::get_if<MapStep>(&step.work)) {
    for (auto& operand : map->formula.operands) visit(operand);
    return;
  }
  if (auto* conv = std::get_if<ConvStep>(&step.work)) visit(conv->input);
  if (auto* other = std::get_if<OpStep>(&step.work)) {
    for (auto& input : other->inputs) visit(input);
  }
  for (auto& store : *stores_of(step)) {
    for (auto& operand : store.formula.operands) visit(operand);
  }
}

template <class AnyStep, class Visit>
void for_each_write(AnyStep& step, Visit&& visit) {
  if (auto* map = std::get_if<MapStep>(&step.work)) {
    visit(map->formula.destination);
    return;
  }
  if (auto* other = std::get_if<OpStep>(&step.work)) {
    for (auto& output : other->outputs) visit(output);
  }
  for (auto& store : *stores_of(step)) visit(store.formula.destination);
}

template <class AnyStep, class Visit>
void for_each_view(AnyStep& step, Visit&& visit) {
  for_each_read(step, visit);
  for_each_write(step, visit);
}

}  // namespace kiln
