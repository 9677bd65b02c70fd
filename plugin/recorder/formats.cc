#include "plugin/recorder/formats.h"

#include <unistd.h>

#include <cinttypes>

#include "plugin/base/os/launcher.h"
#include "plugin/base/os/process.h"
#include "plugin/base/os/random.h"
#include "plugin/base/util/text.h"

namespace braid::recorder {
namespace {

std::string newProcessId() {
  Result<uint64_t> random = randomValue<uint64_t>();
  const uint64_t number = random.ok() ? *random : std::chrono::system_clock::now().time_since_epoch().count();
  return format("%0*" PRIx64, kIdDigits, number % (uint64_t{1} << 4 * kIdDigits));
}

}  // namespace

Self Self::ofThisProcess(const std::string& jobName) {
  return {hostName(),
          getpid(),
          newProcessId(),
          launcher::node(),
          launcher::rank(),
          launcher::gpu(),
          jobName.empty() ? launcher::job() : jobName};
}

double wallSecondsOf(Time time) {
  return secondsOf(std::chrono::system_clock::now().time_since_epoch() - (Clock::now() - time));
}

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    result += letter >= ' ' && letter <= '~' ? letter : '?';
  }
  return result + '"';
}

// The application's locale may write a comma.
std::string decimal(double number) {
  constexpr uint64_t kScale = 1'000'000;
  const auto scaled = (static_cast<uint64_t>(std::max(number, 0.0) * 2 * kScale) + 1) / 2;
  std::string text =
      std::to_string(scaled / kScale) + "." + std::to_string(kScale + scaled % kScale).substr(1);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

}  // namespace braid::recorder
