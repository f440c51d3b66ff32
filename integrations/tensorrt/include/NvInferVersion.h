#ifndef KILN_NV_INFER_VERSION_H
#define KILN_NV_INFER_VERSION_H

// The release that Kiln reports, and behaves as. Choose another, from 7 to 10, as in -DNV_TENSORRT_MAJOR=10.
// Build files read these lines as text, so each has one plain definition.
#ifndef NV_TENSORRT_MAJOR
#define NV_TENSORRT_MAJOR 8
#endif
#ifndef NV_TENSORRT_MINOR
#define NV_TENSORRT_MINOR 6
#endif
#ifndef NV_TENSORRT_PATCH
#define NV_TENSORRT_PATCH 1
#endif
#define NV_TENSORRT_BUILD 0

#if NV_TENSORRT_MAJOR < 7 || NV_TENSORRT_MAJOR > 10
#error "Kiln's headers stand in for TensorRT 7 to 10"
#elif NV_TENSORRT_MAJOR == 10
#define NV_TENSORRT_VERSION (NV_TENSORRT_MAJOR * 10000 + NV_TENSORRT_MINOR * 100 + NV_TENSORRT_PATCH)
#else
#define NV_TENSORRT_VERSION (NV_TENSORRT_MAJOR * 1000 + NV_TENSORRT_MINOR * 100 + NV_TENSORRT_PATCH)
#endif

/// Tells these headers from NVIDIA's.
#define KILN_TENSORRT 1

#endif
