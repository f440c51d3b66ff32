kiln_module(engine kiln_cpu kiln_cuda kiln_heads kiln_repair kiln_quant kiln_passes kiln_plan)
