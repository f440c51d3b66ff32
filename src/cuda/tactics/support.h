#pragma once

#include "cuda/codegen/walk.h"
#include "cuda/tactics/tactic.h"

// What the tactics for layers other than tensor-core convolutions share.
namespace kiln::cuda {

/// About how many cycles a load from the L2 cache takes.
constexpr double load_cycles = 400;
/// About the least that a launch adds to a graph.
constexpr double launch_gap_cycles = 2000;
/// A warp's WmmaScratch, of kernels/wmma.cuh.
constexpr int wmma_scratch_bytes = 16 * 24 * 4;

/// The candidate's precision where it works on `view`.
std::string precision_of(const Plan& plan, const View& view);

/// A candidate of one launch. Its family is its name's first word.
Candidate single_launch(std::string name, std::string precision, double cost, std::function<LaunchSpec()> make);

/// Cycles that `threads` threads take for `instructions` each, once the GPU is full.
double issue_cycles(const Gpu& gpu, int64_t threads, double instructions);

/// Cycles that moving that many bytes to or from device memory takes.
double memory_cycles(const Gpu& gpu, int64_t bytes);

/// Adds THREADS, and gives each of `count` positions a thread.
LaunchShape thread_for_each(int64_t count, KernelBuilder& kernel);

/// Zeroes the first `count` ints of the workspace.
LaunchSpec clear_counters(int64_t count, const StepContext& context);

/// For a kernel that finds an output element's sources by itself. `tracks` are the output, the input, and others that
/// must stand still within a pack. Adds `args.output`, `args.input`, the walk `element`, its width and THREADS.
LaunchShape add_output_walk(const std::vector<View>& tracks, KernelBuilder& kernel,
                            const std::function<bool(int)>& sources_aligned);

}  // namespace kiln::cuda
