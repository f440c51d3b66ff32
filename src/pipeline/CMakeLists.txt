kiln_module(pipeline kiln_vision kiln_nvdec kiln_track)
