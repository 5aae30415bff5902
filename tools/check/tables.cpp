// Checks of a plugin's tables, for which the kit plays a host of its own.
#include <dlfcn.h>
#include <keel/ext/regions.h>
#include <keel/ext/replay.h>
#include <keel/ext/streams.h>

#include <cstring>

#include "check/provider_checks.hpp"
#include "error.hpp"

namespace keel::command {
namespace {

// Only for a file that the real host can load.
const keel_plugin* entry_of(const Subject& subject, uint32_t host_version) {
  void* library = dlopen(subject.file().c_str(), RTLD_NOW | RTLD_LOCAL);
  return reinterpret_cast<decltype(&keel_plugin_entry)>(dlsym(library, "keel_plugin_entry"))(host_version);
}

// What a shorter table lacks reads as null.
template <class Table>
Table whole(const Table& table) {
  Table copy{};
  std::memcpy(&copy, &table, std::min(table.size, sizeof copy));
  return copy;
}

// A host of a later minor version: its table is longer, and it has none of today's extensions.
class LaterHost {
 public:
  static constexpr uint32_t kVersion = KEEL_ABI_VERSION + 100;

  LaterHost(const Subject& subject, const char* further_option) : plugin_(*entry_of(subject, kVersion)) {
    for (const auto& [key, value] : subject.provider_options()) {
      if (key != "memory_limit") options_.push_back({key.c_str(), value.c_str()});
    }
    if (further_option) options_.push_back({further_option, "1"});
    table_.known = {.size = sizeof table_,
                    .abi_version = kVersion,
                    .thread_count = 1,
                    .plugin_path = subject.file().c_str(),
                    .options = options_.data(),
                    .option_count = options_.size(),
                    .fuse = 1,
                    .fail =
                        [](keel_code code, const char* text) {
                          failure_ = text ? text : "";
                          return code;
                        },
                    .last_error = [] { return failure_.c_str(); },
                    .log = [](const keel_host*, int32_t, const char*) {},
                    .get_extension = [](const keel_host*, const char*) -> const void* { return nullptr; }};
    failure_.clear();
    const keel_provider* made = nullptr;
    code = plugin_.create_provider(&table_.known, &made);
    if (code == KEEL_OK) provider = whole(*made);
  }
  LaterHost(const LaterHost&) = delete;
  LaterHost& operator=(const LaterHost&) = delete;
  ~LaterHost() {
    if (provider.destroy) provider.destroy(provider.self);
  }

  static const std::string& failure() { return failure_; }

  keel_code code;
  keel_provider provider{};

 private:
  static inline std::string failure_;
  const keel_plugin& plugin_;
  std::vector<keel_option> options_;
  struct {
    keel_host known;
    void* later[8];
  } table_{};
};

}  // namespace

void check_loading(Subject& subject, const Log& log) {
  if (!log.check("loading", "start", [&] { subject.runtime(); })) return;
  log.check("loading", "a second provider", [&] { const Runtime second(subject.options()); });
  log.check("loading", "its list of operators", [&] {
    const keel_plugin plugin = whole(*entry_of(subject, KEEL_ABI_VERSION));
    for (const auto* list = plugin.get_operators ? plugin.get_operators() : nullptr; list && *list; ++list) {
      const keel_operator entry = whole(**list);
      const std::string name = fmt::format("{}{}{}", entry.domain, *entry.domain ? "." : "", entry.op_type);
      log.send({Record::kListed, "", name});
      if (entry.infer)
        log.send({Record::kSchema, "", name, std::to_string(std::max(entry.since_version, 1))});
    }
  });
}

void check_versions(Subject& subject, const Log& log) {
  const bool accepts = log.check("versions", "a host of a later minor version", [&] {
    const uint32_t own = entry_of(subject, KEEL_ABI_VERSION)->abi_version;
    const keel_plugin* table = entry_of(subject, LaterHost::kVersion);
    if (!table || table->abi_version != own)
      fail("keel_plugin_entry must give any host of version {}.x its table, with its own version",
           KEEL_ABI_MAJOR);
    const LaterHost host(subject, nullptr);
    // A provider may need one of the host's extensions, if it says so.
    if (host.code != KEEL_OK && host.code != KEEL_UNSUPPORTED)
      fail("create_provider fails on a longer table of services: {}", LaterHost::failure());
  });
  if (!accepts) return;
  log.check("versions", "a host of a later major version", [&] {
    const keel_plugin* table = entry_of(subject, (KEEL_ABI_MAJOR + 1) << 16);
    if (table && table->abi_version >> 16 != KEEL_ABI_MAJOR)
      fail("its table states the host's version, and not the one that it was built for");
  });
  log.check("versions", "unknown extensions", [&] {
    const LaterHost host(subject, nullptr);
    for (const char* name :
         {"keel.unheard_of/1", KEEL_EXT_STREAMS "0", KEEL_EXT_REPLAY "0", KEEL_EXT_REGIONS "0", ""}) {
      if (host.provider.get_extension && host.provider.get_extension(host.provider.self, name))
        fail("get_extension gives a table for '{}', which no version of Keel has", name);
    }
  });
  log.check("versions", "an unknown option", [&] {
    const LaterHost host(subject, "unheard_of");
    if (host.code == KEEL_OK)
      fail("create_provider takes the option 'unheard_of'; a misspelt one must be an error");
    if (LaterHost::failure().empty())
      fail("create_provider fails without a text: return host->fail(code, text)");
  });
}

}  // namespace keel::command
