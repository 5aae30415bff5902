// NVRTC: the real one compiles each program for the GPU, and then the host's compiler does for the stand-in.
// Results are kept in the build folder, under a hash of the sources.
#include <nvrtc.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <vector>

#include "stand_in.hpp"

namespace fs = std::filesystem;

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier)
  nvrtcProgram real = nullptr;
  std::string source;
  fs::path folder;
  std::string library;
};

#define NVRTC(name) REAL(KEEL_REAL_NVRTC, name)

namespace {

std::string hash(const std::string& text) { return std::to_string(std::hash<std::string>()(text)); }

// Several processes may share the folder, so each file appears whole.
fs::path draft_of(const fs::path& path) { return path.string() + "." + std::to_string(gettid()); }

void put(const fs::path& path, const std::string& text) {
  if (fs::exists(path)) return;
  fs::create_directories(path.parent_path());
  std::ofstream(draft_of(path)) << text;
  fs::rename(draft_of(path), path);
}

}  // namespace

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int count,
                               const char* const* texts, const char* const* names) {
  std::string all = KEEL_PRELUDE_HASH;
  for (int i = 0; i < count; ++i) all += texts[i];
  *program = new _nvrtcProgram{.source = source, .folder = fs::path(KEEL_KERNEL_CACHE) / hash(all)};
  for (int i = 0; i < count; ++i) put((*program)->folder / names[i], texts[i]);
  return NVRTC(nvrtcCreateProgram)(&(*program)->real, source, name, count, texts, names);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  const fs::path stem = program->folder / hash(program->source + options[0]);
  program->library = stem.string() + ".so";
  if (fs::exists(program->library)) return NVRTC_SUCCESS;
  // Its own cache is the driver's, which the stand-in lacks.
  std::vector<const char*> all(options, options + count);
  all.push_back("--no-cache");
  if (const nvrtcResult result = NVRTC(nvrtcCompileProgram)(program->real, count + 1, all.data()))
    return result;

  const size_t start = program->source.find(" keel_");
  const std::string entry = program->source.substr(start, program->source.find('(', start) - start);
  put(stem, program->source + "extern \"C\" const StandInKernel kernel = describe_kernel<" + entry + ">(" +
                entry + ");\n");
  // A GPU faults on a misaligned access.
  const std::string command = keel::sdk::text(
      "'" KEEL_HOST_COMPILER
      "' -std=c++20 -O1 -w -Wno-psabi -shared -fPIC -nostdinc -fno-gnu-unique -fsanitize=alignment,bounds "
      "-fsanitize-undefined-trap-on-error -include '" KEEL_PRELUDE "' -I '" KEEL_SUBSTITUTES "' -I '",
      program->folder.string(), "' -x c++ '", stem.string(), "' -o '", draft_of(program->library).string(),
      "'");
  // NOLINTNEXTLINE(bugprone-command-processor)
  if (std::system(command.c_str()) != 0) return NVRTC_ERROR_COMPILATION;
  fs::rename(draft_of(program->library), program->library);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = program->library.size() + 1;
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  image[program->library.copy(image, std::string::npos)] = '\0';
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  const nvrtcResult result = NVRTC(nvrtcDestroyProgram)(&(*program)->real);
  delete *program;
  return result;
}
const char* nvrtcGetErrorString(nvrtcResult result) { return NVRTC(nvrtcGetErrorString)(result); }
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return NVRTC(nvrtcGetProgramLogSize)(program->real, size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return NVRTC(nvrtcGetProgramLog)(program->real, log);
}
