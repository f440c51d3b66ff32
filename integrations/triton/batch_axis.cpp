#include "triton/batch_axis.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

#include "common/executor.h"

namespace kiln::triton {
namespace {

/// Each tensor's two rows.
using Rows = std::vector<std::array<std::string, 2>>;

template <class Number, class Draw>
void fill_with(std::string& bytes, Draw draw) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(Number)) {
    const auto number = static_cast<Number>(draw());
    std::memcpy(&bytes[at], &number, sizeof number);
  }
}

/// Values that any model takes: floats from 0 to 1, any bytes, and otherwise 0 or 1.
std::string random_row(const adapter::Port& input, std::minstd_rand& random) {
  std::string bytes(input.bytes / 2, '\0');
  const auto fraction = [&] { return std::uniform_real_distribution()(random); };
  const auto bit = [&] { return fraction() < 0.5; };
  const std::string& type = input.type;
  if (type.ends_with("float16")) {
    const auto [quarter, one] = type == "float16" ? std::pair(0x3400, 0x3C00) : std::pair(0x3E80, 0x3F80);
    fill_with<uint16_t>(bytes,
                        [&, bits = std::uniform_int_distribution(quarter, one)]() mutable { return bits(random); });
  } else if (type == "float32" || type == "float64") {
    type == "float32" ? fill_with<float>(bytes, fraction) : fill_with<double>(bytes, fraction);
  } else if (type.find('8') != std::string::npos) {
    fill_with<uint8_t>(bytes, [&] { return random(); });
  } else if (type.ends_with("64") || type.ends_with("32")) {
    type.ends_with("64") ? fill_with<int64_t>(bytes, bit) : fill_with<int32_t>(bytes, bit);
  } else {
    type == "bool" ? fill_with<uint8_t>(bytes, bit) : fill_with<int16_t>(bytes, bit);
  }
  return bytes;
}

adapter::Pieces pieces_of(std::array<std::string, 2>& rows) {
  return {{rows[0].data(), rows[0].size()}, {rows[1].data(), rows[1].size()}};
}

Rows results_for(adapter::Executor& executor, Rows& rows, size_t output_count) {
  std::vector<adapter::Pieces> inputs;
  for (auto& each : rows) inputs.push_back(pieces_of(each));
  Rows results(output_count);
  executor.run(inputs, [&](size_t index, const adapter::Port& output) {
    if (output.shape.empty() || output.shape[0] != 2) adapter::fail("an output has no batch");
    results[index].fill(std::string(output.bytes / 2, '\0'));
    return pieces_of(results[index]);
  });
  return results;
}

}  // namespace

bool has_batch_axis(const adapter::Engine& engine) try {
  std::vector<adapter::Shape> shapes;
  for (const adapter::Port& input : engine.inputs) {
    if (input.min.size() < 2 || input.min[0] > 1) return false;
    shapes.emplace_back(input.opt)[0] = 2;
  }
  if (std::ranges::any_of(engine.outputs,
                          [](const auto& output) { return output.shape.empty() || output.shape[0] >= 0; }))
    return false;
  adapter::Executor executor(engine);
  executor.set_shapes(shapes);
  if (executor.depends_on_data()) return false;

  std::minstd_rand random;
  Rows rows;
  for (const adapter::Port& input : executor.inputs())
    rows.push_back({random_row(input, random), random_row(input, random)});
  Rows before = results_for(executor, rows, engine.outputs.size());
  for (const int changed : {0, 1}) {
    for (size_t i = 0; i < rows.size(); ++i) rows[i][changed] = random_row(executor.inputs()[i], random);
    Rows after = results_for(executor, rows, engine.outputs.size());
    const auto other_row = [&](const auto& both) -> const std::string& { return both[1 - changed]; };
    if (!std::ranges::equal(before, after, {}, other_row, other_row)) return false;
    before = std::move(after);
  }
  return true;
} catch (const std::runtime_error&) {
  return false;
}

}  // namespace kiln::triton
