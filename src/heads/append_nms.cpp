#include "heads/append_nms.h"

#include "base/spellings.h"
#include "edit/emit.h"
#include "heads/exporters.h"
#include "heads/grids.h"
#include "heads/recognise.h"

namespace kiln::heads {
namespace {

void check_nms_options(const NmsOptions& options) {
  if (!(options.score_threshold >= 0 && options.score_threshold <= 1))
    fail("the score threshold of NMS must be from 0 to 1");
  if (!(options.iou_threshold > 0 && options.iou_threshold <= 1))
    fail("the IoU threshold of NMS must be above 0 and at most 1");
  if (options.max_detections < 1) fail("NMS must keep at least one box");
}

HeadSpec bare_head(const ModelFacts& model, const NmsOptions& options) {
  if (model.graph.has_nms) throw Error("the model's boxes are final already", "leave out --nms");
  const DetectorTraits given{.head = options.head == "auto" ? std::nullopt
                                                            : std::optional(parse_choice<Head>(options.head))};
  HeadSpec spec = recognise_layout(model, given);
  if (spec.selection != Selection::nms) throw Error("the model's results are final already", "leave out --nms");
  if (spec.is_flat || spec.labels || spec.units == BoxUnits::frame_pixels) {
    throw Error(fmt::format("NMS cannot be appended to this {} head", spelling_of(*spec.traits.head)),
                "leave out --nms: `kiln detect` applies NMS by itself");
  }
  try {
    return recognise(model, given);
  } catch (const Error&) {
    return spec;  // whoever feeds it frames will be asked for the rest
  }
}

/// The nodes that take a head's outputs to the inputs of NMS.
class HeadNodes {
 public:
  HeadNodes(Editor& editor, const ModelFacts& model, const HeadSpec& spec)
      : editor_(editor), model_(model), spec_(spec) {}

  /// [batch, boxes, count].
  std::string columns(const Columns& wanted) const {
    const Output& output = model_.outputs[wanted.output];
    const std::string table = output.shape.size() == 4 ? emit::reshape(editor_, output.name, {0, 0, -1}) : output.name;
    const std::string part =
        emit::slice(editor_, table, wanted.transposed ? 1 : 2, wanted.first, wanted.first + wanted.count);
    return wanted.transposed ? emit::transpose(editor_, part, {0, 2, 1}) : part;
  }

  std::string scores() const {
    return spec_.objectness ? editor_.add("Mul", {columns(spec_.scores), columns(spec_.objectness)})
                            : columns(spec_.scores);
  }

  std::string boxes() const {
    const std::string given = columns(spec_.boxes);
    if (spec_.coding != BoxCoding::grid) return given;
    const std::string cells = grid_cells();
    const std::string centre =
        editor_.add("Add", {emit::slice(editor_, given, 2, 0, 2), emit::slice(editor_, cells, 1, 0, 2)});
    const std::string size = editor_.add("Exp", {emit::slice(editor_, given, 2, 2, 4)});
    return editor_.add("Mul", {emit::concat(editor_, {centre, size}, 2), emit::slice(editor_, cells, 1, 2, 3)});
  }

 private:
  /// Each cell's column, row and stride, as [cells, 3]. It is computed from the input's size, which may be open.
  std::string grid_cells() const {
    emit::require_opset(editor_, 11, "decoding a YOLOX head");
    const ModelInputs& inputs = model_.inputs;
    const Output& output = model_.outputs[spec_.boxes.output];
    const int64_t height_axis = inputs.channels_last ? 1 : 2;
    const auto number = [&](int64_t value) {
      return emit::scalar(editor_, DataType::int64, static_cast<double>(value));
    };
    Names grids;
    for (const Grid& grid : grids_with(output.shape[spec_.boxes.transposed ? 2 : 1], inputs.size)) {
      const auto cells_along = [&](int64_t axis) {
        const std::string size = emit::size(editor_, inputs.ports[inputs.picture].name, axis);
        const std::string pixels = emit::gather(editor_, size, number(0), 0);
        return editor_.add("Div", {editor_.add("Add", {pixels, number(grid.stride - 1)}), number(grid.stride)});
      };
      const std::string width = cells_along(height_axis + 1);
      const std::string count = editor_.add("Mul", {cells_along(height_axis), width});
      const std::string cell = emit::unsqueeze(editor_, editor_.add("Range", {number(0), count, number(1)}), {1});
      const std::string row = editor_.add("Div", {cell, width});
      const std::string column = editor_.add("Sub", {cell, editor_.add("Mul", {row, width})});
      const std::string strides = editor_.add("Add", {editor_.add("Mul", {cell, number(0)}), number(grid.stride)});
      grids.push_back(emit::concat(editor_, {column, row, strides}, 1));
    }
    return emit::cast(editor_, emit::concat(editor_, grids, 0), output.type);
  }

  Editor& editor_;
  const ModelFacts& model_;
  const HeadSpec& spec_;
};

void append_nms_to(Editor& editor, const ModelFacts& model, const NmsOptions& options, NmsTarget target) {
  check_nms_options(options);
  const HeadSpec spec = bare_head(model, options);
  const DataType type = model.outputs[spec.boxes.output].type;
  editor.move_to(nullptr);
  const HeadNodes head(editor, model, spec);
  const std::string extras = spec.extras ? head.columns(spec.extras) : "";
  const Detections found = add_nms(editor,
                                   {.boxes = head.boxes(),
                                    .scores = head.scores(),
                                    .type = type,
                                    .classes = spec.scores.count,
                                    .is_centre_and_size = spec.coding != BoxCoding::corners,
                                    .score_threshold = options.score_threshold,
                                    .iou_threshold = options.iou_threshold,
                                    .max_detections = options.max_detections,
                                    .class_agnostic = options.class_agnostic,
                                    .angles = spec.task() == Task::obb ? extras : "",
                                    .needs_rows = bool(spec.extras)},
                                   target);

  const onnx::Graph& graph = editor.model().graph();
  const onnx::ValueInfo picture = onnx::required_inputs(graph).at(model.inputs.picture);
  const onnx::Dimension batch = picture.shape && !picture.shape->empty() ? picture.shape->front() : onnx::Dimension();
  const int64_t rows = options.max_detections;
  std::vector<onnx::ValueInfo> outputs;
  const auto publish = [&](const std::string& tensor, std::string name, DataType element, const Shape& shape) {
    name = editor.rename(tensor, name);
    outputs.push_back(onnx::make_value_info(name, element, shape));
    outputs.back().shape->front() = batch;
  };
  const std::string kept_extras = spec.extras ? pick_rows(editor, extras, found.rows, spec.extras.count) : "";
  publish(found.count, "num_dets", DataType::int32, {-1, 1});
  publish(found.boxes, "det_boxes", type, {-1, rows, 4});
  publish(found.scores, "det_scores", type, {-1, rows});
  publish(found.classes, "det_classes", DataType::int32, {-1, rows});
  if (spec.extras) {
    const char* name = spec.task() == Task::pose  ? "det_keypoints"
                       : spec.task() == Task::obb ? "det_angles"
                                                  : "det_coefficients";
    publish(kept_extras, name, type, {-1, rows, spec.extras.count});
  }
  if (spec.maps_output >= 0) outputs.push_back(graph.outputs[spec.maps_output]);
  editor.then([outputs, entries = head_to_metadata(spec)](onnx::Model& edited) {
    edited.graph.outputs = outputs;
    set_metadata(edited, entries);
  });
}

}  // namespace

ModelFacts facts_of(const ModelIndex& model, const Metadata& metadata, ModelFacts::Run run) {
  const auto ports_of = [&](const std::vector<onnx::ValueInfo>& declared) {
    std::vector<TensorInfo> ports;
    for (const onnx::ValueInfo& info : declared) {
      const KnownTensor* known = model.inference().find(info.name);
      // Recognising a head that needs NMS takes no output whose shape depends on the data.
      ports.push_back(known != nullptr ? TensorInfo{info.name, known->type.type, known->type.shape}
                                       : TensorInfo{info.name});
    }
    return ports;
  };
  const std::vector<TensorInfo> inputs = ports_of(onnx::required_inputs(model.graph()));
  if (!run) {
    run = [&model, inputs](const std::vector<Tensor>& values) {
      NamedTensors named;
      for (size_t i = 0; i < values.size(); ++i) named[inputs[i].name] = values[i];
      return evaluate(model.proto(), named);
    };
  }
  Metadata entries = metadata;
  entries.merge(metadata_in(model.proto()));
  return {ModelInputs::of(inputs), ports_of(model.graph().outputs), entries, GraphEvidence::of(model.proto()), run};
}

void append_nms(Editor& editor, const NmsOptions& options, NmsTarget target) {
  append_nms_to(editor, facts_of(editor.model()), options, target);
}

void append_nms(onnx::Model& model, const std::map<std::string, Shape>& shapes, const NmsOptions& options,
                const Metadata& metadata, const ModelFacts::Run& run) {
  const ModelIndex index(model, {.given = shapes});
  if (!index.inference().faults.empty()) {
    const ImportFault& fault = index.inference().faults[0];
    throw Error(fmt::format("node \"{}\": {}", model.graph.nodes.at(fault.node).label(), fault.message), fault.hint);
  }
  Editor editor(index);
  append_nms_to(editor, facts_of(index, metadata, run), options, {.is_for_kiln = true});
  model = editor.result();
}

}  // namespace kiln::heads
