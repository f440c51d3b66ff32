#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::yaml {

/// A scalar keeps its text, so a class named `no` or `007` stays that.
struct Node {
  enum class Kind { scalar, sequence, mapping };

  /// The value under `key`, or null. Throws Error where a mapping has the key twice.
  const Node* find(std::string_view key) const;

  Kind kind = Kind::scalar;
  std::string text;
  /// A sequence's items, or a mapping's keys and values in turn. Aliases share their anchor's node.
  std::vector<std::shared_ptr<const Node>> items;
  int height = 0;  ///< the levels of nodes below this one
};

/// The first document of `text`, by libyaml. An Error names the line.
Node parse(std::string_view text);

}  // namespace kiln::yaml
