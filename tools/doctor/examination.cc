#include "tools/doctor/examination.h"

#include "tools/bench/host.h"
#include "tools/common/locate.h"
#include "tools/doctor/apart.h"
#include "tools/doctor/env_plugin.h"
#include "tools/doctor/environment.h"
#include "tools/doctor/host_limits.h"
#include "tools/doctor/instance.h"
#include "tools/doctor/loading.h"
#include "tools/doctor/network.h"
#include "tools/doctor/shell_lines.h"
#include "tools/doctor/variables.h"

namespace braid::doctor {
namespace {

void findNccl(const std::string& given, Checkup& checkup) {
  try {
    const std::string path = tools::findNcclOfJob(given);
    checkup.nccl = {path, readNcclRelease(path).version};
  } catch (const std::runtime_error& error) {
    const std::string cause = error.what();
    checkup.findings.push_back(
        {given.empty() ? Severity::kWarning : Severity::kError, "nccl-not-found",
         cause.substr(0, cause.rfind("; run ")),
         "activate the job's Python environment, or pass --nccl with the job's libnccl.so.2"});
    return;
  }
  if (const auto loaded = pathOfLibrary(checkup.nccl.path); !loaded.ok())
    checkup.error("nccl-broken", "NCCL does not load: " + loaded.status().message(),
                  "install what it needs, or add that to LD_LIBRARY_PATH");
}

void findPlugin(const std::string& given, Checkup& checkup) {
  try {
    checkup.plugin.path = tools::findPlugin(given);
  } catch (const std::runtime_error& error) {
    checkup.relay(Severity::kError, "plugin-missing", error.what(),
                  "install Braid, or pass --plugin with its library");
  }
}

void checkRelease(const NcclRelease& release, Checkup& checkup) {
  if (release.code < releaseCode(17)) {
    checkup.error("nccl-too-old", "NCCL " + release.version + " is older than any that Braid is made for",
                  "use NCCL 2.17 or later");
  } else if (release.code / 100 > NcclRelease().code / 100) {
    checkup.note("nccl-newer",
                 "NCCL " + release.version + " is newer than this Braid, and may look for plugins otherwise",
                 "set NCCL_NET=Braid, and look for Braid's start-up line with NCCL_DEBUG=INFO");
    checkup.markLastUnconfirmed();
  }
}

}  // namespace

Checkup examineThisHost(const Subject& subject) {
  Checkup checkup{.host = bench::describeThisHost().name};
  const auto apart = [&](const std::string& doing, const std::function<void(Checkup&)>& step) {
    examineApart(checkup, doing, subject.timeoutSeconds, step);
  };
  apart("loading NCCL", [&](Checkup& mine) { findNccl(subject.nccl, mine); });
  const NcclRelease release = checkup.nccl.path.empty() ? NcclRelease() : readNcclRelease(checkup.nccl.path);
  checkRelease(release, checkup);
  applyConfFiles(release.code, checkup);
  apart("opening the env plugin", [&](Checkup& mine) { askEnvPlugin(release.code, mine); });
  adoptEnvPluginAnswers(checkup);
  apart("reading the files that variables name", [&](Checkup& mine) {
    checkVariables(release, mine);
    examineInstance(mine);
  });

  apart("looking for the plugin", [&](Checkup& mine) { findPlugin(subject.plugin, mine); });
  apart("opening the plugins that NCCL would",
        [&](Checkup& mine) { checkLoading(release.code, subject.plugin.empty(), mine); });
  apart("opening the NICs and their libraries", examineNetwork);
  checkGin(release.code, checkup);
  if (!checkup.plugin.path.empty()) apart("starting " + checkup.plugin.path, examinePlugin);

  apart("checking the host's limits", [&](Checkup& mine) {
    checkLimits(mine);
    checkBootstrapInterface(mine);
    adviseOnInstance(release.code, mine);
  });
  return checkup;
}

std::string environmentFor(const Subject& subject) {
  NcclRelease release;
  try {
    release = readNcclRelease(tools::findNcclOfJob(subject.nccl));
  } catch (const std::runtime_error&) {
    if (!subject.nccl.empty()) throw;
  }
  return shellLines(tools::findPlugin(subject.plugin), release.code);
}

}  // namespace braid::doctor
