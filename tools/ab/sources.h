// Saved logs, as the command line names them.
#pragma once

#include "tools/ab/experiment.h"

namespace CLI {
class App;
}

namespace braid::ab {

struct Sources {
  std::vector<std::string> arms;               // As typed.
  std::vector<std::vector<std::string>> logs;  // Files and folders, for each arm.
  std::vector<std::string> paths;
  std::string collective;  // For logs that name none.
  bool unchecked = false;
  bool stock = false;
  MetricOptions metric;
};

// Those that braid ab and braid tuner fit share.
void addSourceOptions(CLI::App& command, Sources& sources);

bool isExperimentFolder(const std::string& path);

// The logs in files, and in the files of folders.
std::vector<results::Log> readLogs(const std::vector<std::string>& paths, const Measure& measure = {});

// Throws std::invalid_argument.
std::vector<Arm> parseArms(const Sources& sources);

// Either one folder of `braid ab`, or an arm for each path or list of logs. Not yet vetted.
Experiment loadExperiment(const Sources& sources);

// Names the unnamed collectives, vets the logs, and notes what is doubtful about the experiment.
void prepare(Experiment& experiment, const Sources& sources);

}  // namespace braid::ab
