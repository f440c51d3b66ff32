#include "NvInferPlugin.h"

bool initLibNvInferPlugins(void* /*logger*/, const char* /*libNamespace*/) { return true; }
