add_executable(fit_cost_model fit.cpp)
target_link_libraries(fit_cost_model PRIVATE kiln_cuda kiln_passes)
target_compile_options(fit_cost_model PRIVATE -O0)
