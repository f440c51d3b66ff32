#ifndef KILN_NV_INFER_PLUGIN_H
#define KILN_NV_INFER_PLUGIN_H

#include "NvInfer.h"

/// The plugins that Kiln knows are built in, so this has nothing to do.
extern "C" TENSORRTAPI bool initLibNvInferPlugins(void* logger, const char* libNamespace);

#endif
