// The attention operators that ONNX Runtime's transformer optimizer writes. They are decomposed into the form that
// passes/attention.cpp fuses.

#include <cmath>
#include <limits>

#include "ops/import/attention.h"
#include "ops/import/window.h"
#include "ops/support.h"

namespace kiln::importing {
namespace {

/// Each is [batch, heads, sequence, width].
struct Heads {
  Term queries, keys, values;
};

int64_t head_count(OnnxNode& node) {
  const int64_t heads = node.integer("num_heads");
  require_extents({heads}, 1, "heads");
  return heads;
}

/// From [batch, sequence, heads * width]. `bias` may be absent, and its part for `x` starts at `first`.
Term biased_heads(Term x, int64_t heads, Term bias, int64_t first) {
  if (bias) x = x + bias.slice(0, {first, x.size(2)});
  return x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads}).transpose({0, 2, 1, 3});
}

/// Whether each key is hidden, in a shape that broadcasts to the scores'. Absent for a mask that hides nothing.
Term hidden_keys(Term mask, const Shape& scores) {
  const int64_t batch = scores[0], queries = scores[2], keys = scores[3];
  const auto is_zero = [](Term flags) { return combine(ScalarOp::less_equal, flags, flags.like(0)); };
  if (mask.shape() == Shape{batch, keys}) return is_zero(mask).reshape({batch, 1, 1, keys});
  if (mask.shape() == Shape{batch, queries, keys}) return is_zero(mask).unsqueeze(1);
  if (mask.rank() == 2 && mask.size(1) == 1) return {};
  if (mask.shape() != Shape{batch} && mask.shape() != Shape{2 * batch}) {
    throw Error(fmt::format("a mask of the shape {} is not supported", to_string(mask.shape())),
                "use one with a length for each sequence, or with a flag for each key");
  }
  // Where each sequence ends, and then perhaps where each starts.
  const auto limit = [&](int64_t part) { return mask.slice(0, {part * batch, batch}).along_axis(0, 4); };
  const Term places = positions(mask.graph(), keys);
  const Term after = combine(ScalarOp::less_equal, limit(0), places);
  return mask.count() == batch ? after : combine(ScalarOp::bit_or, after, less_than(places, limit(1)));
}

/// Gives [batch, sequence, heads * width]. The first `past` keys come from earlier steps.
Term attend(OnnxNode& node, const Heads& heads, int64_t past, Term mask, Term bias) {
  constexpr float default_mask_score = -10000;
  const float stated = node.real("scale", 0);
  const float scale = stated != 0 ? stated : 1 / std::sqrt(static_cast<float>(heads.queries.size(3)));
  Term scores = matmul(heads.queries, heads.keys.transposed()) * scale;
  if (bias) scores = scores + bias;
  if (const Term hidden = mask ? hidden_keys(mask, scores.shape()) : Term()) {
    scores = scores + either(hidden, scores.like(node.real("mask_filter_value", default_mask_score)), scores.like(0));
  }
  if (node.flag("unidirectional") && scores.size(2) > 1) {
    const Term last_seen = positions(node.graph(), scores.size(2)).unsqueeze(1) + static_cast<double>(past);
    scores = scores + either(less_than(last_seen, positions(node.graph(), scores.size(3))),
                             scores.like(-std::numeric_limits<double>::infinity()), scores.like(0));
  }
  const Term y = matmul(scores.apply(Softmax{3}), heads.values);
  return y.transpose({0, 2, 1, 3}).reshape({y.size(0), y.size(2), y.size(1) * y.size(3)});
}

/// Part `index` of [batch, sequence, heads, parts, width], with its heads merged.
Term unpacked(Term x, int64_t index) { return x.at(3, index).reshape({x.size(0), x.size(1), x.size(2) * x.size(4)}); }

[[noreturn]] void refuse_shared_cache() {
  throw Error("a cache that the past and the present share is not supported", "export with separate ones");
}

}  // namespace

Terms projected_attention(OnnxNode& node) {
  enum Input { input, weights, bias, mask, past, score_bias };
  if (node.flag("past_present_share_buffer")) refuse_shared_cache();
  if (node.flag("do_rotary")) throw Error("do_rotary is not supported", "export with RotaryEmbedding nodes");
  const Shape widths = node.integers("qkv_hidden_sizes").value_or(Shape(3, node.input(weights).size(1) / 3));
  if (widths.size() != 3) fail("qkv_hidden_sizes must have three entries, and has {}", widths.size());
  require_extents(widths, 1, "qkv_hidden_sizes");
  const auto projected = [&](int64_t first, int64_t width) {
    const Term x = matmul(node.input(input), node.input(weights).slice(1, {first, width}));
    return biased_heads(x, head_count(node), node.optional_input(bias), first);
  };
  Heads heads{projected(0, widths[0]), projected(widths[0], widths[1]), projected(widths[0] + widths[1], widths[2])};
  const Term cache = node.optional_input(past);
  if (cache) {
    heads.keys = concat({cache.at(0, 0), heads.keys}, 2);
    heads.values = concat({cache.at(0, 1), heads.values}, 2);
  }
  const Term y =
      attend(node, heads, cache ? cache.size(3) : 0, node.optional_input(mask), node.optional_input(score_bias));
  return {y, node.has_output(1) ? stack({heads.keys, heads.values}, 0) : Term()};
}

Terms multi_head_attention(OnnxNode& node) {
  enum Input { query, key, value, bias, mask, score_bias, past_keys, past_values, past_length };
  constexpr int packed_rank = 5;
  if (node.optional_input(past_length)) refuse_shared_cache();
  Terms parts{node.input(query), node.optional_input(key), node.optional_input(value)};
  if (parts[0].rank() == packed_rank) {
    parts = {unpacked(parts[0], 0), unpacked(parts[0], 1), unpacked(parts[0], 2)};
  } else if (node.input(key).rank() == packed_rank) {
    parts = {parts[0], unpacked(parts[1], 0), unpacked(parts[1], 1)};
  } else {
    parts[2] = node.input(value);
  }
  const int64_t width = parts[0].size(2);
  // Keys and values that come with their heads apart have had their bias.
  const auto split = [&](int64_t index) {
    return parts[index].rank() == 4
               ? parts[index]
               : biased_heads(parts[index], head_count(node), node.optional_input(bias), index * width);
  };
  Heads heads{split(0), split(1), split(2)};
  const Term cache = node.optional_input(past_keys);
  if (cache) {
    heads.keys = concat({cache, heads.keys}, 2);
    heads.values = concat({node.input(past_values), heads.values}, 2);
  }
  const Term y =
      attend(node, heads, cache ? cache.size(2) : 0, node.optional_input(mask), node.optional_input(score_bias));
  return {y, heads.keys, heads.values};
}

}  // namespace kiln::importing
