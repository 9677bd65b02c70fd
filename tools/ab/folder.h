// Where an experiment is kept: each run's raw log, and a manifest of the arms and the finished rounds.
#pragma once

#include "tools/ab/experiment.h"

namespace braid::ab {

constexpr const char* kManifestName = "ab.json";

std::string logPath(const std::string& folder, const Experiment& experiment, size_t arm, size_t round);

void saveManifest(const std::string& folder, const Experiment& experiment);

// With the logs of its whole rounds, not yet vetted. Throws if any run got wrong results.
Experiment loadFolder(const std::string& folder, const MetricOptions& options);

}  // namespace braid::ab
