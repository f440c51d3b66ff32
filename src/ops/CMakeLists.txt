kiln_module(ops kiln_graph kiln_onnx)
set_source_files_properties(conv.cpp matmul.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(heads/decode.cpp heads/frame_resize.cpp heads/letterbox.cpp heads/masks.cpp
                            PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
