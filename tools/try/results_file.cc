#include "tools/try/results_file.h"

#include <fmt/core.h>

#include <bit>

#include "tools/try/kernel/functions.h"

namespace braid::tools::rig {
namespace {

constexpr int kResultsVersion = 1;

}  // namespace

ResultsFile::ResultsFile(const Options& options) : options_(options) {
  if (options.csv.empty()) return;
  if (std::filesystem::is_regular_file(options.csv) && !std::filesystem::is_empty(options.csv)) {
    throw std::runtime_error(fmt::format("--csv: {} exists; remove it or name another file", options.csv));
  }
  file_.open(options.csv);
  file_ << "version,network,nodes,gpus,collective,bytes,in_place,algorithm,protocol,channels,iterations,"
           "time_us,min_us,max_us,wrong,type,op,digest\n";
  flush();
}

void ResultsFile::add(const Row& row) {
  if (options_.csv.empty()) return;
  const Operation& operation = row.operation;
  const size_t bytes = operation.bytes(options_.ranks());
  for (size_t i = 0; i < row.results.size(); ++i) {
    for (const bool inPlace : {false, true}) {
      if (inPlace && !options_.inPlace) continue;
      const Sample& sample = inPlace ? row.results[i].inPlace : row.results[i].outOfPlace;
      const Choice choice = choiceOf(sample.played);
      file_ << fmt::format("{},{},{},{},{},{},{:d},{},{},{},{},{:.1f},{:.1f},{:.1f},{},{},{},{}\n",
                           kResultsVersion, optionName(options_.networks[i]), options_.nodes, options_.gpus,
                           traitsOf(operation.collective).name, bytes, inPlace, choice.algorithm,
                           choice.protocol, std::popcount(sample.played.channels),
                           options_.repeatsFor(options_.iterations, bytes, 1), sample.microseconds,
                           sample.fastest, sample.slowest, sample.wrong, traitsOf(operation.type).name,
                           traitsOf(operation.collective).reduces ? nameOf(operation.reduction) : "none",
                           operation.rounds() ? fmt::format("{:016x}", sample.digest) : "");
    }
  }
  flush();
}

void ResultsFile::flush() {
  if (!file_.flush()) throw std::system_error(errno, std::generic_category(), "cannot write " + options_.csv);
}

}  // namespace braid::tools::rig
