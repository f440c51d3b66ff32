# One program for each width of Dims.
foreach(release 8 10)
  kiln_test(tensorrt${release} nvinfer nvinfer_plugin nvonnxparser kiln_onnx kiln::kiln)
  target_compile_definitions(tensorrt${release}_test PRIVATE NV_TENSORRT_MAJOR=${release})
  # The ONNX writer brings a copy of Kiln's log along, which must not stand in for the library's.
  target_link_options(tensorrt${release}_test PRIVATE LINKER:--exclude-libs,ALL)
endforeach()
