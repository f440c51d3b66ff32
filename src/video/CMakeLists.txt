kiln_module(video kiln_base)
