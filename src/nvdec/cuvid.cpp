#include "nvdec/cuvid.h"

#include <dlfcn.h>

#include "base/error.h"

namespace kiln::nvdec {

const Cuvid& cuvid() {
  static const Cuvid calls = [] {
    void* const library = dlopen("libnvcuvid.so.1", RTLD_NOW);
    if (library == nullptr) {
      fail("the driver's libnvcuvid.so.1 is not installed; a container gets it with the `video` capability");
    }
    Cuvid found{};
    const auto find = [&]<class Function>(Function& function, const char* name) {
      function = reinterpret_cast<Function>(dlsym(library, name));
      if (function == nullptr) fail("the driver is too old to have {}", name);
    };
    find(found.abilities, "cuvidGetDecoderCaps");
    find(found.create_parser, "cuvidCreateVideoParser");
    find(found.parse, "cuvidParseVideoData");
    find(found.destroy_parser, "cuvidDestroyVideoParser");
    find(found.create_decoder, "cuvidCreateDecoder");
    find(found.decode, "cuvidDecodePicture");
    find(found.outcome, "cuvidGetDecodeStatus");
    find(found.map, "cuvidMapVideoFrame64");
    find(found.unmap, "cuvidUnmapVideoFrame64");
    find(found.destroy_decoder, "cuvidDestroyDecoder");
    find(found.create_lock, "cuvidCtxLockCreate");
    find(found.destroy_lock, "cuvidCtxLockDestroy");
    return found;
  }();
  return calls;
}

}  // namespace kiln::nvdec
