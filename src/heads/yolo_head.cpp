#include "heads/yolo_head.h"

#include "base/text.h"
#include "edit/emit.h"

namespace kiln::heads {
namespace {

using Kind = YoloHead::Kind;

constexpr int64_t box_values = 4;
constexpr int64_t most_anchors = 4;

[[noreturn]] void ask_for_head(const std::string& output, const Shape& shape, std::string_view doubt) {
  throw Error(fmt::format("cannot tell how to read the output \"{}\" ({}){}", output, to_string(shape), doubt),
              "if it is a YOLO head that needs NMS, name it with --head: yolov5, yolov8 or yolox");
}

struct Picture {
  std::string name;
  int64_t height_axis = 2;
  int64_t height = 0, width = 0;
};

Picture picture_of(const ModelIndex& model) {
  for (const onnx::ValueInfo& input : onnx::required_inputs(model.graph())) {
    const KnownTensor* known = model.inference().find(input.name);
    if (known == nullptr || known->type.rank() != 4) continue;
    const Shape& shape = known->type.shape;
    const int64_t axis = shape[3] <= 4 && shape[1] > 4 ? 1 : 2;
    return {input.name, axis, shape[axis], shape[axis + 1]};
  }
  return {};
}

/// Two or more doubling strides whose grids have `cells` cells in all; or none.
std::vector<int64_t> strides_with(int64_t cells, const Picture& picture) {
  for (const int64_t finest : {8, 4, 16}) {
    std::vector<int64_t> strides;
    int64_t total = 0;
    for (int64_t stride = finest; stride <= std::min<int64_t>(128, picture.height); stride *= 2) {
      strides.push_back(stride);
      total += ceil_div(picture.height, stride) * ceil_div(picture.width, stride);
      if (total == cells && cells > 0 && strides.size() > 1) return strides;
    }
  }
  return {};
}

bool has_anchors(int64_t boxes, const Picture& picture) {
  for (int64_t anchors = 2; anchors <= most_anchors; ++anchors) {
    if (boxes % anchors == 0 && !strides_with(boxes / anchors, picture).empty()) return true;
  }
  return false;
}

/// Whether a tensor holds only what convolutions gave, squashed or not: then nothing has decoded its boxes.
bool is_undecoded(const ModelIndex& model, const std::string& name) {
  Names pending = {name};
  std::set<const Node*> seen;
  while (!pending.empty()) {
    const Node* node = model.producer(pending.back());
    pending.pop_back();
    if (is(node, "Conv") || !seen.insert(node).second) continue;
    if (!moves_values(node) && !is(node, "Concat Sigmoid Cast QuantizeLinear DequantizeLinear")) return false;
    for (size_t input = 0; input < (is(node, "Concat") ? node->inputs.size() : 1); ++input) {
      pending.push_back(node->inputs[input]);
    }
  }
  return true;
}

void refuse_final_boxes(const ModelIndex& model) {
  const bool has_nms = std::any_of(model.nodes().begin(), model.nodes().end(), [](const Node* node) {
    return is(node, "NonMaxSuppression") || node->op_type.find("NMS") != std::string::npos;
  });
  if (has_nms || lower_case(metadata_of(model.proto(), "end2end")) == "true") {
    throw Error("the model's boxes are final already", "leave out --nms");
  }
}

Kind kind_of(const ModelIndex& model, const YoloHead& head, const Shape& shape) {
  const std::string task = metadata_of(model.proto(), "task");
  const int64_t names = class_name_count(model.proto()), scores = head.values - box_values - head.masks;
  const int64_t boxes = shape[head.box_per_column ? 2 : 1];
  if (task == "obb" || task == "classify") ask_for_head(head.output, shape, ": its task is " + task);
  if (head.box_per_column) {
    if (!head.strides.empty() || scores == names) return Kind::yolov8;
    ask_for_head(head.output, shape, "");
  }
  if (head.values == 6 && names != 1) {
    ask_for_head(head.output, shape, ": six columns can be a YOLOv5 of one class, a YOLOv10, or corners before NMS");
  }
  if (has_anchors(boxes, picture_of(model))) return Kind::yolov5;
  if (!head.strides.empty() && is_undecoded(model, head.output)) return Kind::yolox;
  if (!head.strides.empty() && scores == names) return Kind::yolov8;
  if (head.values != 6 && scores == names + 1) return Kind::yolov5;
  ask_for_head(head.output, shape, "");
}

/// Each cell's column, row and stride, as [cells, 3]. It is computed from the input's size, which may be dynamic.
std::string grid_cells(Editor& editor, const std::vector<int64_t>& strides, DataType type) {
  emit::require_opset(editor, 11, "decoding a YOLOX head");
  const Picture picture = picture_of(editor.model());
  const auto number = [&](int64_t value) { return emit::scalar(editor, DataType::int64, static_cast<double>(value)); };
  Names grids;
  for (const int64_t stride : strides) {
    const auto cells_along = [&](int64_t axis) {
      const std::string pixels = emit::gather(editor, emit::size(editor, picture.name, axis), number(0), 0);
      return editor.add("Div", {editor.add("Add", {pixels, number(stride - 1)}), number(stride)});
    };
    const std::string width = cells_along(picture.height_axis + 1);
    const std::string count = editor.add("Mul", {cells_along(picture.height_axis), width});
    const std::string cell = emit::unsqueeze(editor, editor.add("Range", {number(0), count, number(1)}), {1});
    const std::string row = editor.add("Div", {cell, width});
    const std::string column = editor.add("Sub", {cell, editor.add("Mul", {row, width})});
    const std::string strides_column = editor.add("Add", {editor.add("Mul", {cell, number(0)}), number(stride)});
    grids.push_back(emit::concat(editor, {column, row, strides_column}, 1));
  }
  return emit::cast(editor, emit::concat(editor, grids, 0), type);
}

}  // namespace

int64_t class_name_count(const onnx::Model& model) {
  const std::string names = metadata_of(model, "names");
  int64_t count = 0;
  bool is_in_item = false;
  char quote = 0;
  for (size_t at = 0; at < names.size(); ++at) {
    const char letter = names[at];
    if (quote != 0) {
      if (letter == '\\') ++at;
      if (letter == quote) quote = 0;
    } else if (letter == ',' || letter == '\n') {
      is_in_item = false;
    } else if (std::string_view("{}[]() \t\r").find(letter) == std::string_view::npos) {
      if (letter == '\'' || letter == '"') quote = letter;
      if (!std::exchange(is_in_item, true)) ++count;
    }
  }
  return count;
}

YoloHead recognise_head(const ModelIndex& model, const std::string& kind) {
  const std::map<std::string, Kind> kinds = {
      {"yolov5", Kind::yolov5}, {"yolov8", Kind::yolov8}, {"yolox", Kind::yolox}};
  if (kind != "auto" && !kinds.contains(kind)) {
    throw Error(fmt::format("NMS cannot be appended to a \"{}\" head", kind), "the heads are yolov5, yolov8 and yolox");
  }
  refuse_final_boxes(model);
  YoloHead head;
  Shape shape;
  Names tables;
  for (const onnx::ValueInfo& output : model.graph().outputs) {
    const KnownTensor* known = model.inference().find(output.name);
    if (known == nullptr) continue;
    if (known->type.rank() == 3) {
      tables.push_back(output.name);
      shape = known->type.shape;
    } else if (known->type.rank() == 4 && model.graph().outputs.size() == 2) {
      head.masks = known->type.shape[1];
    }
  }
  if (tables.size() != 1) {
    throw Error(fmt::format("NMS needs one output with the boxes of every grid, and the model has {}", tables.size()),
                tables.empty() ? "export the model with its decoding (YOLOv7: --grid)" : "choose one with --outputs");
  }
  const Picture picture = picture_of(model);
  const auto counts_boxes = [&](int64_t size) {
    return !strides_with(size, picture).empty() || has_anchors(size, picture);
  };
  head.output = tables[0];
  head.box_per_column = counts_boxes(shape[1]) == counts_boxes(shape[2]) ? shape[1] < shape[2] : counts_boxes(shape[2]);
  head.values = shape[head.box_per_column ? 1 : 2];
  head.strides = strides_with(shape[head.box_per_column ? 2 : 1], picture);
  if (head.masks + box_values >= head.values) head.masks = 0;
  head.kind = kind == "auto" ? kind_of(model, head, shape) : kinds.at(kind);
  if (head.score_count() < 1) ask_for_head(head.output, shape, ": it has no room for class scores");
  if (head.kind == Kind::yolox && head.strides.empty())
    ask_for_head(head.output, shape, ": its rows are not the cells of YOLOX's grids");
  return head;
}

DecodedHead decode(Editor& editor, const YoloHead& head) {
  const ModelIndex& model = editor.model();
  // Key points follow a pose model's scores.
  const int64_t names = class_name_count(model.proto());
  const bool has_key_points = metadata_of(model.proto(), "task") == "pose" && names > 0 && names < head.score_count();
  const int64_t classes = has_key_points ? names : head.score_count();
  const auto columns = [&](int64_t first, int64_t count) {
    const std::string part = emit::slice(editor, head.output, head.box_per_column ? 1 : 2, first, first + count);
    return head.box_per_column ? emit::transpose(editor, part, {0, 2, 1}) : part;
  };
  DecodedHead decoded{columns(0, box_values), columns(head.first_score(), classes), classes};
  if (head.kind != Kind::yolov8) decoded.scores = editor.add("Mul", {decoded.scores, columns(box_values, 1)});
  if (head.kind == Kind::yolox) {
    const std::string cells = grid_cells(editor, head.strides, model.known_type(head.output));
    const std::string centre = editor.add("Add", {columns(0, 2), emit::slice(editor, cells, 1, 0, 2)});
    const std::string in_cells = emit::concat(editor, {centre, editor.add("Exp", {columns(2, 2)})}, 2);
    decoded.boxes = editor.add("Mul", {in_cells, emit::slice(editor, cells, 1, 2, 3)});
  }
  return decoded;
}

}  // namespace kiln::heads
