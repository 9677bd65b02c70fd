#include "tools/doctor/cluster/launcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "plugin/base/util/text.h"

namespace braid::doctor {
namespace {

struct Launcher {
  const char* name;
  const char* sign;  // a variable that only it sets
  const char* rank;
  const char* size;
  std::vector<const char*> job;
};

// Innermost first: torchrun and mpirun are often started by srun, and any of them in a pod that has RANK.
const std::vector<Launcher> kLaunchers{
    {"torchrun", "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", {"TORCHELASTIC_RUN_ID", "MASTER_PORT"}},
    {"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {"PMIX_NAMESPACE"}},
    {"mpirun", "MPI_LOCALRANKID", "PMI_RANK", "PMI_SIZE", {}},
    {"srun",
     "SLURM_STEP_NUM_TASKS",
     "SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
    {"RANK and WORLD_SIZE", "WORLD_SIZE", "RANK", "WORLD_SIZE", {"MASTER_PORT"}},
};

std::string lookUp(const tools::Variables& variables, const char* name) {
  return variables.contains(name) ? variables.at(name) : "";
}

// Takes the first entry of a list, and gives its first host. Slurm writes "gpu[07-09,12],login", and Open
// MPI "gpu[2:7-9,12],login", with the number of digits.
std::string takeFirstHost(std::string_view& list) {
  constexpr int64_t kMaxDigits = 16;
  std::string host;
  while (!list.empty() && list.front() != ',') {
    const size_t length = list.front() == '[' ? std::min(list.find(']'), list.size() - 1) + 1 : 1;
    std::string_view piece = list.substr(0, length);
    list.remove_prefix(length);
    if (piece.starts_with('[')) {
      piece = piece.substr(1, piece.find_first_of(",-]") - 1);
      if (const size_t colon = piece.find(':'); colon != std::string_view::npos) {
        const int64_t digits = std::min(parseInteger(piece.substr(0, colon)).value_or(0), kMaxDigits);
        piece.remove_prefix(colon + 1);
        host.append(std::max<int64_t>(digits - std::ssize(piece), 0), '0');
      }
    }
    host += piece;
  }
  if (!list.empty()) list.remove_prefix(1);
  return host;
}

// Rank 0 runs beside mpirun, or else on the first of the other nodes.
std::vector<std::string> leadersOfOpenMpi(const tools::Variables& variables) {
  std::vector<std::string> leaders;
  // "JOB;tcp://ADDRESS,ADDRESS:PORT;tcp6://[ADDRESS]:PORT"
  for (const std::string& uri : split(lookUp(variables, "OMPI_MCA_orte_hnp_uri"), ';')) {
    const size_t scheme = uri.find("://");
    if (scheme == std::string::npos) continue;
    for (std::string address : split(uri.substr(scheme + 3, uri.rfind(':') - scheme - 3), ',')) {
      std::erase_if(address, [](char letter) { return letter == '[' || letter == ']'; });
      leaders.push_back(address);
    }
  }
  const std::string nodes = lookUp(variables, "OMPI_MCA_orte_node_regex");
  std::string_view list = std::string_view(nodes).substr(0, nodes.find('@'));
  takeFirstHost(list);
  leaders.push_back(takeFirstHost(list));
  return leaders;
}

std::vector<std::string> leadersOf(const Launcher& launcher, const tools::Variables& variables) {
  std::vector<std::string> leaders;
  if (launcher.name == std::string_view("mpirun")) leaders = leadersOfOpenMpi(variables);
  if (launcher.rank != std::string_view("RANK")) {
    const std::string nodes = lookUp(variables, "SLURM_STEP_NODELIST");
    std::string_view list = nodes;
    leaders.push_back(takeFirstHost(list));
  }
  leaders.push_back(lookUp(variables, "MASTER_ADDR"));
  std::erase(leaders, "");
  return leaders;
}

}  // namespace

Seat findSeat(const tools::Variables& variables, const std::string& leader) {
  const auto launcher =
      std::ranges::find_if(kLaunchers, [&](const Launcher& one) { return variables.contains(one.sign); });
  if (launcher == kLaunchers.end()) {
    throw std::invalid_argument(
        "no launcher started this; start it once on each node with srun, mpirun or torchrun --no-python, or "
        "set RANK, WORLD_SIZE and MASTER_ADDR");
  }
  const auto number = [&](const char* name, int64_t lowest, int64_t highest, const char* cure) {
    const int64_t value = parseInteger(lookUp(variables, name)).value_or(-1);
    if (value >= lowest && value <= highest) return static_cast<int>(value);
    throw std::invalid_argument(fmt::format("{} is '{}', and must be from {} to {}; {}", name,
                                            lookUp(variables, name), lowest, highest, cure));
  };
  Seat seat{launcher->name};
  seat.size = number(launcher->size, 2, kMaxProcesses, "start one process on each of two nodes or more");
  seat.rank = number(launcher->rank, 0, seat.size - 1, "give each process a rank of its own");
  for (const char* name : launcher->job) seat.job += lookUp(variables, name) + "/";
  seat.leaders = leader.empty() ? leadersOf(*launcher, variables) : std::vector{leader};
  if (seat.leaders.empty()) {
    throw std::invalid_argument(
        "this launcher does not say where rank 0 runs; name its first node with --leader HOST");
  }
  return seat;
}

}  // namespace braid::doctor
