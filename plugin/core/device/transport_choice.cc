#include "plugin/core/device/transport_choice.h"

#include <algorithm>

#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"

namespace braid {
namespace {

int64_t totalMbps(const Rails& rails) {
  int64_t total = 0;
  for (const auto& rail : rails) total += rail->info().speedMbps;
  return total;
}

Result<Rails> discoverAll(const Host& host, const Transport& transport) {
  auto rails = transport.discover(host);
  BRAID_TRY(rails.status().within(format("transport %s", transport.name)));
  return rails;
}

Result<ChosenRails> discoverNamed(const Host& host, std::span<const Transport> transports) {
  std::vector<std::string> names;
  for (const Transport& transport : transports) {
    names.emplace_back(transport.name);
    if (host.settings.transport != transport.name) continue;
    auto rails = discoverAll(host, transport);
    BRAID_TRY(rails.status());
    return ChosenRails{.rails = std::move(*rails), .onFallback = &transport == &transports.back()};
  }
  return Status(Blame::kUsage, "NCCL_BRAID_TRANSPORT=" + host.settings.transport +
                                   " is not in this version, which has " + join(names, ", "));
}

// Empty if none of them works.
Result<Rails> discoverFastest(const Host& host, std::span<const Transport> transports) {
  Rails best;
  Status refusal;
  for (const Transport& transport : transports) {
    auto rails = transport.discover(host);
    if (isOutclassed(rails.status())) {
      refusal = rails.status();
    } else if (!rails.ok()) {
      const std::string why =
          format("not using transport %s: %s", transport.name, rails.status().message().c_str());
      isAbsent(rails.status()) ? log::detail(why) : log::alert(why);
    } else {
      if (totalMbps(*rails) > totalMbps(best) || best.empty()) std::swap(best, *rails);
      if (rails->empty()) continue;
      const char* slower = rails->front()->info().transportName.c_str();
      log::warn(format(
          "not using transport %s, since %s is no slower on this host; NCCL_BRAID_TRANSPORT=%s takes it",
          slower, best.front()->info().transportName.c_str(), slower));
    }
  }
  if (best.empty()) BRAID_TRY(refusal);
  return best;
}

}  // namespace

Result<ChosenRails> chooseTransport(const Host& host, std::span<const Transport> transports) {
  if (host.settings.transport != "auto") return discoverNamed(host, transports);
  auto fastest = discoverFastest(host, transports.first(transports.size() - 1));
  BRAID_TRY(fastest.status());
  auto fallbacks = discoverAll(host, transports.back());
  if (!fastest->empty())
    return ChosenRails{std::move(*fastest), fallbacks.ok() ? std::move(*fallbacks) : Rails()};
  BRAID_TRY(fallbacks.status());
  return ChosenRails{.rails = std::move(*fallbacks), .onFallback = true};
}

}  // namespace braid
