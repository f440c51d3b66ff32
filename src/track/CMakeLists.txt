kiln_module(track kiln_base)
