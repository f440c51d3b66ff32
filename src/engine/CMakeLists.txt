kiln_module(engine kiln_cpu kiln_cuda kiln_doctor kiln_quant kiln_passes kiln_plan)
