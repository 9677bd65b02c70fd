#include "tools/doctor/loading.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <algorithm>
#include <sstream>

#include "plugin/base/util/text.h"
#include "tools/bench/net.h"
#include "tools/common/whole_file.h"
#include "tools/doctor/environment.h"
#include "tools/doctor/nccl_release.h"

namespace braid::doctor {
namespace {

constexpr size_t kMaxLibraryBytes = size_t{256} << 20;
constexpr const char* kUseEnvLines = "start the job with the lines that `braid doctor --env` prints";

struct Opened {
  std::string path;       // empty if no name opened
  std::string tableName;  // empty if it has no table of the kind
  std::vector<std::string> failures;

  bool isBraid() const { return tableName == "Braid"; }
};

std::string tableNameIn(const std::string& path, std::string_view symbol) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  for (int version = bench::kNewestNetVersion; library != nullptr && version > 0; --version) {
    const bench::NetTable table{dlsym(library, fmt::format("{}_v{}", symbol, version).c_str()), version};
    if (table.address != nullptr) return table.name();
  }
  return {};
}

Opened openFirst(const std::vector<std::string>& names, std::string_view symbol) {
  Opened opened;
  for (const std::string& name : names) {
    auto path = pathOfLibrary(name);
    if (path.ok()) return {*path, tableNameIn(*path, symbol)};
    opened.failures.push_back(path.status().message());
  }
  return opened;
}

// The files that the release tries for one entry of NCCL_NET_PLUGIN or NCCL_TUNER_PLUGIN.
std::vector<std::string> namesFor(int release, const std::string& stem, const std::string& entry) {
  if (entry.empty()) return {stem + ".so"};
  const std::string suffixed = stem + "-" + entry + ".so";
  const bool isFileName = entry.starts_with("lib") && entry.ends_with(".so");
  if (release < releaseCode(21)) return {suffixed};
  if (release < releaseCode(27)) return {entry, suffixed};
  if (release < releaseCode(27, 5)) return {isFileName ? entry : suffixed};
  if (release >= releaseCode(28) && lowerCase(entry) == "none") return {};
  if (isFileName || entry.find('/') != std::string::npos) return {entry};
  return {entry, suffixed};
}

// Unlike split(), NCCL keeps the spaces.
std::vector<std::string> entriesOfList(const std::string& list) {
  std::vector<std::string> entries;
  std::istringstream text(list);
  for (std::string entry; std::getline(text, entry, ',');) {
    if (!entry.empty()) entries.push_back(entry);
  }
  return entries;
}

// Of a list, the first entry that has a net table which NCCL_NET admits.
Opened openNet(int release) {
  const auto given = variable("NCCL_NET_PLUGIN");
  const auto entries =
      given && release >= releaseCode(27) ? entriesOfList(*given) : std::vector{given.value_or("")};
  const std::string wanted = lowerCase(valueOf("NCCL_NET"));
  Opened best;
  for (const std::string& entry : entries) {
    Opened opened = openFirst(namesFor(release, "libnccl-net", entry), "ncclNetPlugin");
    if (!opened.tableName.empty() && (wanted.empty() || wanted == lowerCase(opened.tableName))) return opened;
    if (best.path.empty() && (best.failures.empty() || !opened.path.empty())) best = std::move(opened);
  }
  return best;
}

Opened openTuner(int release, const Opened& net) {
  constexpr const char* kSymbol = "ncclTunerPlugin";
  const std::string given = valueOf("NCCL_TUNER_PLUGIN");
  if (release < releaseCode(19) || (release >= releaseCode(28) && lowerCase(given) == "none")) return {};
  if (needsTunerNamed(release)) return given.empty() ? Opened() : openFirst({given}, kSymbol);
  const Opened own = openFirst(namesFor(release, "libnccl-tuner", given), kSymbol);
  return own.path.empty() && !net.path.empty() ? openFirst({net.path}, kSymbol) : own;
}

void explainMissingNet(const Opened& net, Checkup& checkup) {
  const auto given = variable("NCCL_NET_PLUGIN");
  const std::string other =
      net.path.empty() ? ""
                       : fmt::format("; it would open {} ({})", net.path,
                                     net.tableName.empty() ? "no net plugin" : "the plugin " + net.tableName);
  if (!given) {
    const bool isDemanded = lowerCase(valueOf("NCCL_NET")) == "braid";
    checkup.findings.push_back({isDemanded ? Severity::kError : Severity::kWarning, "plugin-not-selected",
                                "NCCL_NET_PLUGIN is not set, so NCCL would not load Braid" + other,
                                kUseEnvLines});
  } else if (lowerCase(*given) == "none") {
    checkup.error("plugin-not-selected",
                  "NCCL_NET_PLUGIN=none, which Alibaba's PAI presets, keeps NCCL from loading Braid",
                  kUseEnvLines);
  } else if (net.failures.empty()) {
    checkup.error("plugin-not-selected",
                  "with NCCL_NET_PLUGIN=" + *given + " NCCL would not use Braid" + other, kUseEnvLines);
  } else {
    const bool isTypo = *given != "braid" && nearestWord(trim(*given), {"braid", "briad"});
    checkup.error(
        "plugin-not-found",
        "with NCCL_NET_PLUGIN=" + *given + " NCCL would load no plugin: " + join(net.failures, "; "),
        isTypo ? "did you mean NCCL_NET_PLUGIN=braid?" : kUseEnvLines);
  }
}

void checkNetName(Checkup& checkup) {
  const auto name = variable("NCCL_NET");
  if (!name) {
    checkup.note("silent-fallback", "where Braid fails to load, NCCL would use its own network in silence",
                 "set NCCL_NET=Braid");
  } else if (lowerCase(*name) != "braid") {
    checkup.nccl.net = false;
    checkup.error("plugin-bypassed", "NCCL_NET=" + *name + " makes NCCL pass over Braid's network",
                  "set NCCL_NET=Braid");
  }
}

void explainMissingTuner(int release, const Opened& tuner, Checkup& checkup) {
  if (lowerCase(valueOf("NCCL_BRAID_TUNER")) == "off" && valueOf("NCCL_BRAID_DETERMINISTIC") != "1") return;
  if (release < releaseCode(19)) {
    checkup.note("tuner-not-loaded", "NCCL before 2.19 takes no tuner", "use a newer NCCL");
  } else {
    checkup.warn("tuner-not-loaded",
                 tuner.path.empty() ? "NCCL would not load Braid's tuner"
                                    : "NCCL would open " + tuner.path + " in place of Braid's tuner",
                 fmt::format("set NCCL_TUNER_PLUGIN={}", kTunerName));
  }
}

}  // namespace

Result<std::string> pathOfLibrary(const std::string& name) {
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  link_map* map = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
    return Status(Blame::kSystem, dlerror());
  return std::string(map->l_name);
}

bool isSameLibrary(const std::string& one, const std::string& other) {
  try {
    return tools::readWholeFile(one, kMaxLibraryBytes) == tools::readWholeFile(other, kMaxLibraryBytes);
  } catch (const std::exception&) {
    return false;
  }
}

bool needsTunerNamed(int release) { return release >= releaseCode(19) && release < releaseCode(21); }

void checkLoading(int release, bool mayAdopt, Checkup& checkup) {
  const Opened net = openNet(release);
  const Opened tuner = openTuner(release, net);
  checkup.nccl.net = net.isBraid();
  checkup.nccl.tuner = tuner.isBraid();
  if (!net.isBraid()) return explainMissingNet(net, checkup);

  checkNetName(checkup);
  if (!tuner.isBraid()) explainMissingTuner(release, tuner, checkup);
  if (!checkup.plugin.path.empty() && !isSameLibrary(net.path, checkup.plugin.path)) {
    checkup.warn("plugin-other-copy",
                 "NCCL would load " + net.path + ", which differs from " + checkup.plugin.path,
                 std::string("remove one, or ") + kUseEnvLines);
  }
  if (mayAdopt) checkup.plugin.path = net.path;
}

// These releases take GIN only from the library of the network in use, and their own needs a verbs device.
void checkGin(int release, Checkup& checkup) {
  if (!checkup.nccl.net || release < releaseCode(28, 7) || release > releaseCode(29, 3)) return;
  const bool hasRdma = std::ranges::any_of(checkup.nics, &NicFacts::rdma);
  checkup.findings.push_back(
      {hasRdma ? Severity::kWarning : Severity::kNote, "gin-off",
       fmt::format("NCCL {} turns its GPU-initiated networking (GIN) off when it uses a net plugin such as "
                   "Braid{}. {}",
                   checkup.nccl.version,
                   release >= releaseCode(29)
                       ? ", and with it symmetric memory and one-sided calls across nodes"
                       : "",
                   hasRdma ? "Ordinary collectives do not need it"
                           : "This host has no RDMA device, so it has no GIN to lose"),
       "for a job that needs GIN, use NCCL 2.29.7 or later, or unset NCCL_ENV_PLUGIN, NCCL_NET and "
       "NCCL_NET_PLUGIN"});
}

}  // namespace braid::doctor
