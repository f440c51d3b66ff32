# The Python tests drive these programs.
foreach(tool doctor_tables model_runner operator_table rewrite_model)
  add_executable(${tool} ${tool}.cpp)
  target_compile_options(${tool} PRIVATE -O0)
endforeach()
target_link_libraries(doctor_tables PRIVATE kiln_doctor)
target_link_libraries(model_runner PRIVATE kiln_engine)
target_link_libraries(operator_table PRIVATE kiln_ops)
target_link_libraries(rewrite_model PRIVATE kiln_onnx)
