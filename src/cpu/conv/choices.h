#pragma once

#include <vector>

#include "cpu/conv/problem.h"

namespace kiln::cpu {

/// Winograd's tiles in blocks of about the chosen size, so many that every thread gets the same number of tasks.
Split winograd_split(int64_t tiles, const Choice& choice, const WeightLayout& layout, const Machine& machine);

/// What a byte of weights costs in time: the part of its way from memory that prefetching does not hide.
constexpr double byte_time = 0.1;

/// A rough time, in vector multiply-adds, which only has to rank the choices for one problem.
double estimated_cost(const ConvProblem& problem, const Choice& choice, const Machine& machine, double byte_price);
/// The choices worth timing, the likeliest first.
std::vector<Choice> shortlist(const ConvProblem& problem, const Machine& machine, double byte_price);
/// Every choice that is correct for the problem.
std::vector<Choice> all_choices(const ConvProblem& problem, const Machine& machine);

}  // namespace kiln::cpu
