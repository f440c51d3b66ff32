kiln_module(nvdec kiln_video kiln_cuda)
