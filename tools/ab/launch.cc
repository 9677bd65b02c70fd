#include "tools/ab/launch.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "plugin/base/util/text.h"
#include "tools/results/lines.h"

namespace braid::ab {
namespace {

std::string_view programName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// The evidence is in the log. The user may add to it, and an arm may do as it likes.
Variables loggingFor(Variables& inherited) {
  const std::string& subsystems = inherited["NCCL_DEBUG_SUBSYS"];
  return {{"NCCL_DEBUG", "INFO"},
          {"NCCL_DEBUG_FILE", ""},
          {"NCCL_DEBUG_SUBSYS",
           subsystems.empty() || subsystems[0] == '^' ? "INIT,ENV" : "INIT,ENV," + subsystems}};
}

// Open MPI refuses -x beside its own list of variables.
void exportForOpenMpi(Launch& launch, const std::vector<std::string>& names) {
  std::vector<std::string>& words = launch.command;
  const auto option = std::ranges::find(words, "mca_base_env_list");
  const auto variable = launch.environment.find("OMPI_MCA_mca_base_env_list");
  if (words.end() - option > 1) {
    option[1] += ";" + join(names, ";");
  } else if (variable != launch.environment.end()) {
    variable->second += ";" + join(names, ";");
  } else {
    auto place = words.begin() + 1;
    for (const std::string& name : names) place = words.insert(place, {"-x", name}) + 2;
  }
}

// Slurm exports everything, unless a list says otherwise.
void extendSlurmList(std::string& list, const std::vector<std::string>& names) {
  const std::string first = lowerCase(list.substr(0, list.find(',')));
  if (first == "all") return;
  list = first == "none" || first == "nil" ? join(names, ",") : list + "," + join(names, ",");
}

void exportForSlurm(std::vector<std::string>& words, const std::vector<std::string>& names) {
  constexpr std::string_view kJoined = "--export=";
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i] == "--export" && i + 1 < words.size()) return extendSlurmList(words[i + 1], names);
    if (!words[i].starts_with(kJoined)) continue;
    std::string list = words[i].substr(kJoined.size());
    extendSlurmList(list, names);
    words[i] = std::string(kJoined) + list;
    return;
  }
}

bool assigns(const std::string& word, const std::string& name) {
  for (size_t at = word.find(name + "="); at != std::string::npos; at = word.find(name + "=", at + 1)) {
    const bool startsName = at == 0 || !(results::isLetter(word[at - 1]) || word[at - 1] == '_');
    // A script may hand the variable on by its value.
    if (startsName && word.find('$', at) == std::string::npos) return true;
  }
  return false;
}

}  // namespace

void completeArms(std::vector<Arm>& arms, const Variables& inherited) {
  Variables defaults;
  for (const Arm& arm : arms) {
    for (const auto& [name, value] : arm.variables)
      defaults[name] = inherited.contains(name) ? inherited.at(name) : "";
  }
  for (Arm& arm : arms) arm.variables.insert(defaults.begin(), defaults.end());
}

void refuseOverrides(const std::vector<std::string>& command, const std::vector<Arm>& arms) {
  for (const Arm& arm : arms) {
    for (const auto& [name, value] : arm.variables) {
      const auto word = std::ranges::find_if(
          command, [&, &name = name](const std::string& text) { return assigns(text, name); });
      if (word == command.end()) continue;
      throw std::invalid_argument(fmt::format(
          "the command's '{}' would override the arms' {}; take it out of the command", *word, name));
    }
  }
}

bool mayBeOpenMpi(const std::string& program) {
  const std::string_view name = programName(program);
  return name.starts_with("mpirun") || name.starts_with("mpiexec") || name == "orterun";
}

Launch launchOf(const std::vector<std::string>& command, const Arm& arm, Variables inherited, bool openMpi) {
  Variables carried = arm.variables;
  carried.merge(loggingFor(inherited));
  Launch launch{command, std::move(inherited)};
  std::vector<std::string> names;
  for (const auto& [name, value] : carried) {
    launch.environment.erase(name);
    if (value.empty()) continue;
    launch.environment[name] = value;
    names.push_back(name);
  }
  launch.environment["BRAID_AB_ARM"] = arm.name;
  launch.environment["BRAID_AB_EXPORTS"] = names.empty() ? "" : "-x " + join(names, " -x ");

  if (openMpi) exportForOpenMpi(launch, names);
  if (programName(command.front()) == "srun") exportForSlurm(launch.command, names);
  for (const char* name : {"SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"}) {
    if (launch.environment.contains(name)) extendSlurmList(launch.environment[name], names);
  }
  return launch;
}

}  // namespace braid::ab
