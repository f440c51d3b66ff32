kiln_module(synthetic kiln_ops)
