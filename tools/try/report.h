// Prints in the form of nccl-tests, so that its parsers read it: all but the rows of a table start with '#'.
#pragma once

#include <vector>

#include "tools/try/step/step.h"
#include "tools/try/trial.h"

namespace braid::tools::rig {

struct Result {
  Sample outOfPlace;
  Sample inPlace;
};

// One size of one collective, with a result for each of Options::networks. The table shows the first.
struct Row {
  Operation operation;
  std::vector<Result> results;
};

void printPreamble(const Rig& rig, const std::filesystem::path& plugin);
void printTableHeader(const Options& options, Collective collective, const Job& job);
void printRow(const Options& options, const Row& row);
void printTableFooter(const Options& options, const std::vector<Row>& rows);
void printLifecycle(Network network, Lifecycle step, uint64_t wrong);
void printEvidence(const Options& options, Network network, const PluginLog& plugin);
// For Braid and stock, in that order.
void printComparison(const Options& options, const std::vector<Row>& rows);
void printSameBits(size_t same, size_t all);
void printStepHeader(const Step& step);
// For Braid and stock too, as is the next.
void printPart(const Options& options, const Part& part, const Row& row);
void printStepTotal(const std::vector<Part>& parts, const std::vector<Row>& rows);
// In a sentence. A difference counts only if it is clear of the spread of the rounds.
std::string verdictOn(const Sample& braid, const Sample& stock);
void printSuccess();
void printConnected();

}  // namespace braid::tools::rig
