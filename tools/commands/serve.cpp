// `keel serve` hands over to the server's module, which lies beside libkeel.
#include <dlfcn.h>
#include <keel/keel.h>

#include <filesystem>

#include "commands.hpp"
#include "error.hpp"

namespace keel::command {

void serve(const Target& target, const ServeRequest& request) {
  Dl_info host{};
  if (dladdr(keel_version(), &host) == 0) fail("cannot tell where libkeel is");
  const auto file = std::filesystem::path(host.dli_fname).replace_filename("libkeel-server.so");
  void* module = dlopen(file.c_str(), RTLD_NOW);
  void* entry = module ? dlsym(module, "keel_serve") : nullptr;
  if (!entry) fail("cannot load the server: {}; in a checkout, ./dev build makes it", dlerror());
  reinterpret_cast<decltype(&serve)>(entry)(target, request);
}

}  // namespace keel::command
