#include "tools/try/reducers.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <fstream>
#include <random>
#include <thread>

#include "plugin/base/util/text.h"
#include "tools/common/descriptor.h"
#include "tools/try/rank_log.h"

namespace braid::tools::rig {
namespace {

Subprocess startReducer(const std::string& secretFile, const std::vector<std::string>& environment,
                        const std::filesystem::path& log) {
  const Descriptor output(open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0644));
  if (!output) throw std::system_error(errno, std::generic_category(), "cannot start a reducer");
  const std::vector<std::string> words{"braid",        "reducer",       "--listen=127.0.0.1:0",
                                       "--memory=64G", "--secret-file", secretFile};
  return Subprocess::run(output.get(), {"/proc/self/exe", words, environment});
}

}  // namespace

void Reducers::add(const std::vector<std::string>& environment) {
  if (processes_.empty()) {
    std::random_device random;
    std::ofstream(secretFile()) << fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(),
                                               random());
  }
  const auto log = workspace_.reducerLogFile(processes_.size());
  processes_.push_back(startReducer(secretFile(), environment, log));
  for (constexpr std::string_view kAnnouncement = "\nlistening on ";;) {
    const bool ended = processes_.back().poll().has_value();
    const std::string text = RankLog::read(log).text;
    if (ended) {
      processes_.pop_back();
      throw std::runtime_error("a reducer could not start:\n  " + join(split(text, '\n'), "\n  "));
    }
    if (const size_t at = text.find(kAnnouncement); at != std::string::npos && text.ends_with('\n')) {
      const size_t start = at + kAnnouncement.size();
      addresses_ += text.substr(start, text.find('\n', start) - start) + ",";
      return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void Reducers::announceIn(std::vector<std::string>& environment) const {
  if (processes_.empty()) return;
  std::erase_if(environment,
                [](const std::string& entry) { return entry.starts_with("NCCL_BRAID_REDUCER"); });
  environment.push_back("NCCL_BRAID_REDUCERS=" + addresses_);
  environment.push_back("NCCL_BRAID_REDUCER_SECRET_FILE=" + secretFile());
}

}  // namespace braid::tools::rig
