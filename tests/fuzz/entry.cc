// fuzzers --target=NAME FOLDER [libFuzzer's options]. A folder that does not exist is made, with seeds in it.
#include <sys/stat.h>

#include <fstream>
#include <map>

#include "tests/fuzz/target.h"

namespace braid::fuzz {
namespace {

const Target* chosenTarget = nullptr;

void sow(const std::string& folder) {
  int number = 0;
  for (const std::string& seed : chosenTarget->seeds()) {
    require(chosenTarget->run(seed), "every seed is good input");
    std::ofstream(folder + "/seed" + std::to_string(++number)) << seed;
  }
}

void start(const std::vector<std::string>& arguments) {
  const std::map<std::string, const Target*> targets{
      {"handle", &kHandle}, {"hello", &kHello},     {"receiver", &kReceiver}, {"sender", &kSender},
      {"cells", &kCells},   {"reducer", &kReducer}, {"rules", &kRules},       {"profile", &kProfile},
      {"log", &kLog},       {"control", &kControl}, {"codec", &kCodec}};
  std::string names;
  for (const auto& [name, target] : targets) {
    if (std::ranges::count(arguments, "--target=" + name) != 0) chosenTarget = target;
    names += " " + name;
  }
  if (chosenTarget == nullptr) {
    std::fprintf(stderr, "usage: fuzzers --target=NAME FOLDER [OPTION...]\nThe names are%s.\n",
                 names.c_str());
    std::exit(2);
  }
  const auto folder = std::ranges::find_if(arguments, [](const std::string& word) { return word[0] != '-'; });
  if (folder != arguments.end() && mkdir(folder->c_str(), 0777) == 0) sow(*folder);
}

}  // namespace
}  // namespace braid::fuzz

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer declares these.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  braid::fuzz::start({*arguments + 1, *arguments + *count});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  braid::fuzz::chosenTarget->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
