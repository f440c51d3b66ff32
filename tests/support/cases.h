#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/net.h"
#include "support/suite.h"

// The parts of graph_suite().
namespace kiln::test {

/// `wire` is given one input of `shape` and `type`, and returns the outputs.
GraphCase wired(std::string name, const Shape& shape, std::function<Net::Values(Net&, ValueId)> wire,
                DataType type = DataType::float32);

std::vector<GraphCase> convolution_cases();
std::vector<GraphCase> block_cases();
std::vector<GraphCase> operator_cases();
std::vector<GraphCase> attention_cases();

}  // namespace kiln::test
