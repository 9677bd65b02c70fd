// Another vendor's plugin, as far as its name. With BRAID_TEST_FAULT it goes wrong while it loads.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string_view>

extern "C" const char* const ncclNetPlugin_v8 = "Other";

[[gnu::constructor]] static void goWrong() {
  const char* fault = std::getenv("BRAID_TEST_FAULT");
  if (fault != nullptr) std::string_view(fault) == "hang" ? pause() : std::raise(SIGALRM);
}
