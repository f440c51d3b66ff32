#include "yaml/yaml.h"

#include <yaml.h>

#include <algorithm>
#include <map>

#include "base/error.h"

namespace kiln::yaml {
namespace {

using NodePtr = std::shared_ptr<const Node>;

constexpr size_t most_bytes = 16 << 20;
constexpr int most_depth = 32;

void check_depth(int depth) {
  if (depth > most_depth) fail("it is nested more than {} deep", most_depth);
}

std::string text_of(const yaml_char_t* text) { return text == nullptr ? "" : reinterpret_cast<const char*>(text); }

/// Builds the tree from libyaml's events, since its own loader has no bound on the depth.
class Composer {
 public:
  explicit Composer(std::string_view text) {
    if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc();
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const yaml_char_t*>(text.data()), text.size());
  }
  Composer(const Composer&) = delete;
  Composer& operator=(const Composer&) = delete;
  ~Composer() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  Node first_document() {
    advance();
    if (advance() != YAML_DOCUMENT_START_EVENT) return {};
    advance();
    const NodePtr root = compose(0);
    advance();  // fails where more text follows the root
    advance();
    return *root;
  }

 private:
  yaml_event_type_t advance() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) != 0) return event_.type;
    if (parser_.problem == nullptr) throw std::bad_alloc();
    if (parser_.error == YAML_READER_ERROR) fail("byte {}: {}", parser_.problem_offset, parser_.problem);
    const std::string context = parser_.context == nullptr
                                    ? ""
                                    : fmt::format(" {} from line {}", parser_.context, parser_.context_mark.line + 1);
    throw Error(fmt::format("line {}: {}{}", parser_.problem_mark.line + 1, parser_.problem, context),
                "indent with plain spaces, close each bracket, and put names that hold punctuation in quotes");
  }

  /// The node that starts with the current event.
  NodePtr compose(int depth) {
    check_depth(depth);
    if (event_.type == YAML_ALIAS_EVENT) {
      const auto found = anchors_.find(text_of(event_.data.alias.anchor));
      if (found == anchors_.end()) fail("line {}: the alias has no anchor", event_.start_mark.line + 1);
      return found->second;
    }
    const auto node = std::make_shared<Node>();
    std::string anchor;
    if (event_.type == YAML_SCALAR_EVENT) {
      anchor = text_of(event_.data.scalar.anchor);
      node->text.assign(reinterpret_cast<const char*>(event_.data.scalar.value), event_.data.scalar.length);
    } else {
      const bool is_mapping = event_.type == YAML_MAPPING_START_EVENT;
      anchor = text_of(is_mapping ? event_.data.mapping_start.anchor : event_.data.sequence_start.anchor);
      node->kind = is_mapping ? Node::Kind::mapping : Node::Kind::sequence;
      while (advance() != (is_mapping ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT)) {
        node->items.push_back(compose(depth + 1));
        node->height = std::max(node->height, node->items.back()->height + 1);
      }
      check_depth(node->height);
    }
    if (!anchor.empty()) anchors_[anchor] = node;
    return node;
  }

  yaml_parser_t parser_{};
  yaml_event_t event_{};
  std::map<std::string, NodePtr> anchors_;
};

}  // namespace

const Node* Node::find(std::string_view key) const {
  const Node* found = nullptr;
  for (size_t at = 0; kind == Kind::mapping && at < items.size(); at += 2) {
    if (items[at]->text != key) continue;
    if (found != nullptr) throw Error(fmt::format("it has \"{}\" twice", key), "remove one");
    found = items[at + 1].get();
  }
  return found;
}

Node parse(std::string_view text) {
  if (text.size() > most_bytes) fail("it is past the limit of {} MiB of YAML", most_bytes >> 20);
  return text.empty() ? Node() : Composer(text).first_document();
}

}  // namespace kiln::yaml
