#include "libraries/nvrtc.hpp"

#include <nvrtc.h>

#include <memory>
#include <vector>

#include "libraries/library.hpp"

namespace keel::cuda {
namespace {

struct Nvrtc {
  Library library{"NVRTC", "libnvrtc.so.13"};
  KEEL_IMPORT(nvrtcGetErrorString);
  KEEL_IMPORT(nvrtcCreateProgram);
  KEEL_IMPORT(nvrtcDestroyProgram);
  KEEL_IMPORT(nvrtcCompileProgram);
  KEEL_IMPORT(nvrtcGetProgramLogSize);
  KEEL_IMPORT(nvrtcGetProgramLog);
  KEEL_IMPORT(nvrtcGetCUBINSize);
  KEEL_IMPORT(nvrtcGetCUBIN);
};

const Nvrtc& nvrtc() {
  static const Nvrtc opened;
  return opened;
}

void check(nvrtcResult result, const std::string& log = "") {
  if (result != NVRTC_SUCCESS)
    sdk::raise(KEEL_FAILED,
               {"NVRTC cannot compile a kernel: ", nvrtc().nvrtcGetErrorString(result), "\n", log.c_str()});
}

}  // namespace

void open_nvrtc() { nvrtc(); }

std::string compile(const std::string& source, int capability) {
  const Nvrtc& api = nvrtc();
  std::vector<const char*> names{"cmath", "cstdint", "cstring", "type_traits"};
  std::vector<const char*> texts(names.size(), "#include \"kernels/standard.cuh\"\n");
  for (const EmbeddedFile& file : embedded_files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  nvrtcProgram program = nullptr;
  check(api.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                               texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(&program,
                                                                               api.nvrtcDestroyProgram);

  // Headers come only from the list above, never from the working directory.
  const std::string architecture =
      sdk::text("--gpu-architecture=sm_", capability, capability == 90 ? "a" : "");
  const char* options[] = {architecture.c_str(), "--std=c++20", "--device-as-default-execution-space",
                           "--no-source-include"};
  size_t size = 0;
  if (const nvrtcResult result = api.nvrtcCompileProgram(program, std::size(options), options);
      result != NVRTC_SUCCESS) {
    check(api.nvrtcGetProgramLogSize(program, &size));
    std::string log(size, '\0');
    check(api.nvrtcGetProgramLog(program, log.data()));
    check(result, log);
  }
  check(api.nvrtcGetCUBINSize(program, &size));
  std::string image(size, '\0');
  check(api.nvrtcGetCUBIN(program, image.data()));
  return image;
}

}  // namespace keel::cuda
