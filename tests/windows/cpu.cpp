// The host needs a provider called cpu for its memory. This one has no operators.
#include <keel/sdk/host_memory.hpp>

KEEL_PLUGIN(keel::sdk::HostProvider, "cpu", "0", "Host memory")
