kiln_module(vision kiln_engine)
