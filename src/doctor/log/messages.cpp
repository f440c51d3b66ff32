#include "doctor/log/messages.h"

namespace kiln::doctor {
namespace {

constexpr std::string_view run_fix = "run `kiln fix{}`";
constexpr std::string_view run_doctor = "run `kiln doctor MODEL{}`, which names the node and the repair";

// clang-format off
constexpr KnownMessage known[] = {
  // Warnings come first, since their words also occur in errors.
  {"layernorm nodes in FP16|Running layernorm after self-attention in FP16", "decomposed-layer-norm",
   "a LayerNorm of separate nodes can overflow in FP16, and give zeros or NaN",
   "export with opset 17, or run `kiln fix{}`", Severity::warning},
  {"Missing scale and zero-point for tensor", "unmatched-ranges",
   "a tensor has no INT8 range, so its layers stay in floating point; a few such are usual",
   "if there are many, run `kiln doctor MODEL --ranges FILE`", Severity::warning},
  {"would overflow in FP16|FP32 infinity values", "fp16-overflow", "a constant is too large for FP16",
   "`kiln doctor MODEL` names it; keep its layer in FP32", Severity::warning},
  {"Dynamic dimensions required for input", "missing-profile",
   "trtexec set every dynamic size to 1, height and width too",
   "give --shapes", Severity::warning},
  {"generated with INT64 weights|outside the range of INT32 was clamped", "clamped-int64",
   "INT64 constants were narrowed, which is nearly always harmless and not why a build fails",
   "`kiln doctor MODEL{}` names any that matter", Severity::note},
  {"Deserialize engine failed because file path", "no-engine-yet",
   "DeepStream found no engine file, and goes on to build one; that is not why a run fails",
   "to skip the build next time, set model-engine-file to the file that it writes", Severity::note},

  // Quantization
  {"Scale coefficients must all be positive", "bad-scale",
   "a Q/DQ scale is zero, negative or NaN, mostly on a channel that was dead in training", run_fix},
  {"shiftIsAllZeros|only supports symmetric quantization|Non-zero zero point is not supported", "zero-point",
   "a Q/DQ zero point is not 0", "quantize symmetrically, or run `kiln fix{}`"},
  {"only activation types allowed|input has type Int32 but must have type|DequantizeLayer can only run in",
   "quantized-type",
   "a DequantizeLinear reads stored integers, mostly an INT32 bias", run_fix},
  {"invalid weights type of Int8", "computed-constant",
   "a Q/DQ zero point passes through an Identity, as PyTorch 1.12 exports it", run_fix},
  {"K == scale.count()", "weights-by-channel", "TensorRT 7 does not take opset 13's scales by channel",
   "use TensorRT 8, or run `kiln fix{}`"},
  {"K == scaleSize", "missing-axis", "a Q/DQ node's scales do not fit the axis that TensorRT takes", run_doctor},
  {"Could not find scales for tensor|no scaling factors detected|calibrator...quantMap", "unmatched-ranges",
   "INT8 is asked for, and a tensor has no range: calibration had no data, or its cache is another model's",
   "delete the old cache and calibrate again, or run `kiln doctor MODEL --ranges FILE{}`"},
  {"Assertion...concat...scale|Assertion...scale...concat|concatEliminator", "unequal-concat-scales",
   "the builder aborted over INT8 scales; unequal ones on a Concat's inputs are a known cause",
   "run `kiln fix --ranges FILE{}`"},
  {"int8 is not configured in the builder|fp16 is not configured in the builder|fp16 precision has been set for a "
   "layer", "builder-flags",
   "the network has Q/DQ nodes or layers of a precision that the build does not enable",
   "give --int8 or --fp16, or set that BuilderFlag"},
  {"strongly typed...kFP16|kFP16...strongly typed|STRONGLY_TYPED...Flag|kSTRONGLY_TYPED", "builder-flags",
   "a strongly typed network takes its precisions from the file, and no precision flags",
   "leave the flags out, and export the model in the precision that you want"},

  // The graph
  {"IIfConditionalOutputLayer|If_OutputLayer|Cannot broadcast shapes that have different ranks", "if-branches",
   "the branches of an If differ in rank or shape, as those that PyTorch writes for squeeze do",
   "run `kiln fix{}`; if the condition varies, replace squeeze with indexing in the model's code"},
  {"subgraphs to have different output tensor names", "reused-name",
   "both branches of an If give their output one name", run_fix},
  {"IRecurrenceLayer|ILoopOutputLayer|scan outputs...dynamic", "refused-form",
   "a Loop's state changes its shape between iterations, or the loop has no fixed length",
   "unroll the loop when exporting, or keep its state at one shape"},
  {"applied to shape tensor must have 0 or 1 reshape dimensions|shape tensor...must be 0D or 1D|cannot be used to "
   "compute a shape tensor", "computed-constant",
   "a shape is computed by nodes that the release does not allow for shapes, as in PyTorch's export of F.pad",
   "run `kiln fix{}`; if the shape depends on the data, use TensorRT 8.5 or later"},
  {"must be an initializer|as an initializer|to be an initializer|must an initializer|does not support dynamic axes|"
   ".is_weights()|allValuesKnown|must be a build-time constant", "computed-constant",
   "a node computes an input that the release needs as a stored constant", run_fix},
  {"Attribute not found: axes|Attribute not found: pads|Attribute not found: starts", "newer-opset",
   "a newer opset gives this list as an input, and the release looks for an attribute",
   "export with opset 11, or run `kiln fix{}`"},
  {"nearest_mode|transformationMode|cubic interpolation|canUseLinearResize|canUseNDResize|Antialiasing is not "
   "supported", "resize-mode",
   "the release lacks this mode of Resize", run_fix},
  {"MAX_TOPK_K|K exceeds the maximum value", "refused-form", "TopK gives at most 3840 elements",
   "export with a smaller K"},
  {"K not consistent with dimensions|K must be less than or equal|K <= reduction|length of reduction axis",
   "baked-size",
   "a TopK asks for more elements than its axis has at the smallest shape",
   "export with a smaller K, or raise --minShapes"},
  {"only supports constant 0 padding|only supports padding on|mode == \"constant\" && value == 0|convertOnnxPadding|"
   "onnx_padding.size()", "refused-form",
   "before 8.2, Pad adds only zeros, on two axes", run_fix},
  {"Unsupported ONNX data type: UINT8|invalid input type of UINT8|unsupported input type of UINT8|UINT8...network "
   "input|unsupported datatype (2)", "uint8",
   "a tensor is UINT8, which TensorRT lacks before 8.5, and from then on has only at inputs and outputs", run_fix},
  {"Unsupported ONNX data type|Found unsupported datatype|convertDtype(|Unsupported data type for the Cast",
   "missing-type",
   "a tensor has a type that the release lacks, such as float64 before 8.0 or bfloat16 before 9.0",
   "export the model in float32; `kiln doctor MODEL{}` names the tensor"},
  {"Int32...Int64|Int64...Int32|Int32 and Int64", "mixed-integers",
   "a node has int32 beside int64, which only releases before 9 take for one type", run_fix},
  {"must have same input types|inputs of same type|must have the same type|incompatible types|must be of same type|"
   "different types", "mixed-types",
   "a layer's inputs differ in type, mostly float32 beside float16 after a conversion to FP16",
   "export in float32 and build with --fp16, or cast both inputs to one type in the model's code"},
  {"elementwiseCheck|validUnaryType|invalid input type|unsupported input type|does not support...input data type|does "
   "not support...input type|does not support...INT32|!= nvinfer1::DataType::k|isBool()|with boolean or integer types",
   "operand-type",
   "the release does not take this operator on integers or booleans", run_doctor},
  {"ctx->tensors().count(inputName)|Node input was not registered|tensors().count(output.name())", "invalid-node",
   "a node reads a tensor that nothing gives, or lists an absent input that old parsers do not skip", run_doctor},
  {"output.name()).is_tensor()", "refused-form", "an output of the model is a constant, which needs 7.2", run_fix},
  {"toposort|Failed to sort the model topologically|Graph contains a cycle|Output name is not unique", "invalid-node",
   "the graph has a cycle, or two nodes give one tensor, mostly after it was edited",
   "check it with onnx.checker, and edit or export it again"},

  // Shapes
  {"dimensions must be conformable", "squeezed-constant",
   "two shapes do not broadcast: PyTorch 1.10 squeezed a YOLO head's anchors, or the shape is not one that the model "
   "takes", run_doctor},
  {"reshape would change volume|reshape changes volume|reshape dimension of -1 has no solution|volume mismatch|has no "
   "integer solution|reshape wildcard", "baked-batch",
   "a Reshape holds a size, mostly the batch, that the profile does not keep to; or, before 10, a reduction of opset "
   "18 took all axes",
   "run `kiln fix --dynamic-batch{}`, or build at the exported shape"},
  {"at most one dimension may be inferred", "baked-batch",
   "a Reshape has -1 twice, mostly since a dynamic batch was written into its shape",
   "export at a fixed batch, and run `kiln fix --dynamic-batch{}`"},
  {"violate shape|not compatible for elementwise|out of bounds access|Profile kMIN values|Profile kMAX values|Profile "
   "kOPT values|are not self-consistent|No valid profile", "bad-profile",
   "the model cannot run at one of the profile's shapes: it needs sizes that are multiples of its stride, or has one "
   "size baked in",
   "run `kiln doctor MODEL --shape NAME=SHAPE` with the smallest and the largest shape"},
  {"all concat input tensors must have the same|dimensions must be equal for concat|concat...dimensions...mismatch",
   "bad-profile",
   "a Concat's inputs differ in size: the input is no multiple of the stride, or the release misread an earlier node",
   run_doctor},
  {"Static model does not take explicit shapes|does not match network definition|expected min=opt=max|is static but|"
   "static dimension", "static-model",
   "the profile, or a call at run time, varies a size that the model fixes",
   "use the exported shape, or run `kiln fix --dynamic-batch`; for other axes, export them as dynamic"},
  {"no optimization profile has been defined|network has dynamic or shape inputs|is missing dimensions in profile|is "
   "missing values in profile|IOptimizationProfile::setDimensions|setDimensions...x >= 0", "missing-profile",
   "the model has dynamic sizes, and the build gives none for an input",
   "give --minShapes, --optShapes and --maxShapes (DeepStream: infer-dims), with the inputs' names as in the model"},
  {"Cannot find input tensor with name|Cannot find binding of given name|Given invalid tensor name|Could not find "
   "output layer|Cannot find output", "unknown-tensor",
   "a tensor is named that the model does not have", "take the name from `kiln inspect MODEL`"},
  {"does not satisfy any optimization profiles|profileMaxDims|profileMinDims|satisfyProfile|has "
   "maxBatchSize...requested|input size...max model size", "outside-profile",
   "an input's shape is outside the range that the engine was built for",
   "build with a wider --minShapes and --maxShapes, or a larger batch"},
  {"allInputDimensionsSpecified|allInputShapesSpecified|Not all shapes are specified|Address is not set for",
   "outside-profile",
   "the program runs a dynamic engine without giving every input's shape and every tensor's address",
   "call setInputShape and setTensorAddress first"},
  {"number of channels in the input tensor...dynamic|group count must divide|channel dimension...dynamic|count "
   "of...weights in kernel|nchan == -1|nChannel == -1", "dynamic-channels",
   "a convolution's channels are not a constant that fits its weights; TensorRT often loses them behind a Reshape of "
   "dynamic sizes",
   "export with fixed height and width, or write the channel count as a number in the model's reshape"},
  {"hasImplicitBatchDimension|only supports TensorRT INetworkDefinitions with an explicit batch|ONNX parser only "
   "supports networks with an explicit batch", "builder-flags",
   "the network was created with an implicit batch, which the ONNX parser does not take",
   "create it with EXPLICIT_BATCH (trtexec 7: --explicitBatch)"},
  {"--batch and --maxBatch flags should not be used", "unknown-option",
   "an ONNX model's batch is an axis like the others", "give --shapes in place of --batch"},

  // Plugins
  {"batchedNMSPlugin.cpp", "nms-top-k", "the BatchedNMS plugin failed; a topK above 4096 is one cause", run_doctor},
  {"Could not register plugin creator|Cannot register the library as plugin creator|Plugin creator already registered",
   "plugin-twice",
   "a plugin is loaded twice; the first copy is used, and the build is not harmed", "load the library once",
   Severity::warning},
  {"Cannot deserialize plugin|IPluginCreator not found in Plugin Registry|Serialization assertion creator failed|"
   "Could not load plugin library", "missing-plugin",
   "the engine holds a plugin that the program has not loaded",
   "call initLibNvInferPlugins, and load your own plugin's library, before the engine"},
  {"pluginV2...Assertion status|could not find any supported formats consistent with|Could not create the plugin",
   "plugin-failed",
   "a plugin refused its inputs' types, shapes or attributes, or was built for another GPU or release",
   "build the plugin for this GPU and TensorRT, and check its node against its documentation"},

  // The builder and the machine
  {"is not supported by this TensorRT release|Unsupported SM|no kernel image is available|caskUtils...SM|trtSmToCask",
   "unsupported-gpu",
   "the release does not know this GPU: 10 needs compute capability 7.0 or, from 10.5, 7.5, and a GPU newer than the "
   "release needs a later one",
   "use TensorRT 8.6 for an older GPU, and the newest release for a new one"},
  {"out of memory|OutOfMemory|std::bad_alloc|could not be allocated|NvMapMemAlloc|cudaErrorMemoryAllocation",
   "out-of-memory", "the GPU's memory ran out",
   "lower the workspace or the largest shapes, or stop other programs on the GPU"},
  {"Could not find any implementation for node|No implementation of layer|No implementation obeys", "no-implementation",
   "the builder has no kernel for a layer: the workspace is too small, a precision is forced that the layer lacks, or "
   "in INT8 a convolution and its SiLU do not fuse",
   "raise the workspace; in INT8, leave TensorRT 8.4.0, or write the ranges as Q/DQ nodes with `kiln fix --ranges "
   "FILE{}`"},
  {"exceeds (2^31)|exceeds the maximum...volume|volume...exceeds|tensor size...exceed|2^31", "too-large",
   "a tensor has more than 2^31 elements at the largest shape", "lower the batch or --maxShapes"},
  {"not supported on DLA|cannot run on DLA|Cannot create DLA engine|DLA validation failed", "dla",
   "a layer cannot run on the DLA, or the device has none", "give --allowGPUFallback, or leave out --useDLACore"},
  {"driver version is insufficient|CUDA initialization failure|no CUDA-capable device|factory function returned "
   "nullptr|forward compatibility was attempted|unsupported toolchain", "cuda-setup",
   "CUDA does not start: no GPU is visible, or the driver is older than the CUDA that this TensorRT was built for",
   "check nvidia-smi, and install the TensorRT package for the driver's CUDA, such as tensorrt-cu12"},
  {"cannot open shared object file|Is it on your PATH|Could not load library|Unable to load library|Unable to open "
   "library|WinError 126|WinError 127|undefined symbol|No module named", "cuda-setup",
   "a library or a Python package is missing, or is of another version",
   "install the one that is named, for this CUDA and TensorRT, and put it on the library path"},
  {"CUBLAS_STATUS|CUDNN_STATUS|Cublas Error|Cudnn Error|Could not initialize cudnn|Error Code 1: Cudnn|Error Code 1: "
   "Cublas", "cuda-setup",
   "cuBLAS or cuDNN failed: it is not the version that TensorRT was built with, or memory ran out",
   "install the matching versions (CUDA 10.2 needs its patches), or give --tacticSources=-CUBLAS_LT,-CUDNN"},
  {"invalid resource handle|invalid device context|Cask convolution execution|Cask Pooling Runner|permutate execute "
   "failed|context is destroyed", "cuda-context",
   "TensorRT was called in another CUDA context than the one it was set up in, as when PyCUDA and PyTorch each make "
   "one, or another thread runs it",
   "use the primary context (import pycuda.autoprimaryctx), and make it current in each thread"},
  {"illegal memory access|misaligned address", "bad-buffer",
   "a kernel ran outside its buffer, mostly one that the program made too small or gave in host memory",
   "size each buffer by the engine's own shapes and types; from TensorRT 9, int64 takes 8 bytes"},

  // Files and programs
  {"Size specified in header does not match|plan.header.size|sizeRead ==", "foreign-engine",
   "the engine file is cut short", "copy or build it again"},
  {"Version tag does not match|magicTag|magic tag|kEXPECTED_MAGIC|engine plan file is not compatible|engine plan file "
   "is generated on an incompatible|Platform specific tag mismatch|kSERIALIZATION_VERSION|deserialize an old engine",
   "foreign-engine",
   "the engine was built by another TensorRT or for another GPU, or the file is no bare engine: Ultralytics puts "
   "metadata ahead of it",
   "build it again on this machine, from the ONNX file"},
  {"Unknown option:", "unknown-option",
   "this trtexec lacks the option: 10 dropped --workspace and --explicitBatch, and 11 --fp16, --int8 and --calib",
   "leave it out; for --calib, run `kiln fix --ranges FILE{}`"},
  {"tensorrt...has no attribute|ICudaEngine' object has no|IExecutionContext' object has no|has no member named",
   "changed-api",
   "the program was written for another release: 8 dropped the builder's own settings, 10 max_workspace_size, "
   "build_engine and bindings, and 11 the precision flags",
   "use the release that the program was written for, or port it"},
  {"Input file cannot be found|Could not open file|Failed to open file|Cannot access ONNX file|Failed to read from "
   "file", "not-a-model",
   "the model, or the file with its weights, is not at that path; on Windows a path must be ASCII",
   "check the path, and keep a model's weights file beside it"},
  {"Failed to import initializer|convertOnnxWeights|Failed to read weights from external file", "not-a-model",
   "a constant cannot be read: its weights file is missing or cut short, or the release lacks its type", run_doctor},
  {"Could not find output coverage layer|Failed to parse bboxes|Could not open custom lib|because dlsym failed",
   "deepstream-config",
   "DeepStream has no parser for this model's outputs",
   "set custom-lib-path and parse-bbox-func-name to a parser that is built for this DeepStream and this export"},
  {"network input channels is not|Only explicit batch...infer-dims|Infer Context default input_layer is not",
   "deepstream-config",
   "the model's input is not the picture that DeepStream's configuration describes",
   "set network-input-order, model-color-format and infer-dims to match it"},
  {"Error parsing text-format|Failed to parse ONNX model from file|Failed to parse the ONNX model|"
   "MODEL_DESERIALIZE_FAILED", "not-a-model",
   "the file is no whole ONNX model", "run `kiln doctor MODEL`, which says what it is"},
  {"Saving engine to file failed|Cannot write to file|failed to serialize engine to file", "cannot-save",
   "the engine was built, and its file could not be written",
   "check that the folder exists, is writable and has room"},
  {"there is no model file matched", "deepstream-config",
   "DeepStream has to build an engine, since none fits, and its configuration names no model",
   "set onnx-file, or make batch-size and network-mode those of the engine"},
  {"UffParser|Failed to parse UFF|CaffeParser", "not-a-model",
   "the model is UFF or Caffe, whose parsers lack most operators and ended with 8.6",
   "export it to ONNX"},
};

constexpr KnownMessage general[] = {
  {"Myelin|ForeignNode", "builder-fault", "TensorRT's compiler of fused layers failed on a graph that the parser took",
   "try FP32, fixed shapes or another release; `kiln fix --outputs` cuts the model, to find the nodes"},
  {"Error Code 2: Internal Error|Assertion Error in|INTERNAL ERROR: Assert|Segmentation fault", "builder-fault",
   "one of TensorRT's own assertions failed, which is a bug in that release",
   "run `kiln doctor MODEL{}`; else try FP32, fixed shapes or another release"},
  {"Killed", "out-of-memory", "the system ended the build, nearly always for want of memory",
   "lower the workspace, build in FP16, or add swap space"},
  {"Error Code 1: Cuda|Cuda Error in|Cuda failure", "cuda-setup", "a CUDA call failed",
   "check nvidia-smi, and that the driver suits this TensorRT's CUDA"},
  {"Serialization assertion|Error Code 1: Serialization|Engine deserialization failed|Deserialize the cuda engine "
   "failed", "foreign-engine",
   "the engine cannot be loaded: it is from another release or GPU, is damaged, or needs a plugin",
   "build it again on this machine, from the ONNX file"},
  {"Network must have at least one output|since parsing model errors", "parse-failed",
   "the parser failed, and these lines do not say why",
   run_doctor},
};
// clang-format on

}  // namespace

std::span<const KnownMessage> known_messages() { return known; }
std::span<const KnownMessage> general_messages() { return general; }

}  // namespace kiln::doctor
