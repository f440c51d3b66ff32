kiln_module(vision kiln_base kiln_engine kiln_yaml)
set_source_files_properties(bilinear.cpp decode.cpp preprocess.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
