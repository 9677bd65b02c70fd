#include "plugin/recorder/folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ctime>

#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"

namespace braid::recorder {
namespace {

// A younger file may be of a job that still runs, on any number of hosts with this one's name.
constexpr time_t kSecondsUntilOld = 3600;
constexpr size_t kMaxRecordsKept = 256;

std::string privateFolder() {
  const char* temporary = std::getenv("TMPDIR");
  return format("%s/braid-%u", temporary != nullptr && *temporary == '/' ? temporary : "/tmp", geteuid());
}

// Not through Fd::open, which holds off a fork for as long as a network file system takes to answer.
Status writeNew(const std::string& path, std::string_view text) {
  unlink(path.c_str());
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
  if (file < 0) return Status::fromErrno("cannot write " + path, errno);
  int error = 0;
  while (!text.empty() && error == 0) {
    const ssize_t written = ::write(file, text.data(), text.size());
    if (written > 0) text.remove_prefix(written);
    if (written <= 0) error = written < 0 ? errno : ENOSPC;
  }
  if (close(file) != 0 && error == 0) error = errno;
  return error == 0 ? Status() : Status::fromErrno("cannot write " + path, error);
}

// What follows "PID.ID", or the bare "PID" of earlier releases. Empty for any other name.
std::string_view endingAfterProcess(std::string_view name) {
  const size_t dot = name.find_first_not_of("0123456789");
  if (dot == 0 || dot == std::string_view::npos) return {};
  name.remove_prefix(dot);
  const bool hasId = name.starts_with('.') && name.find_first_not_of("0123456789abcdef", 1) == 1 + kIdDigits;
  return name.substr(hasId ? 1 + kIdDigits : 0);
}

}  // namespace

Folder::Folder(std::string path, const Self& self)
    : chosen_(!path.empty()),
      path_(chosen_ ? std::move(path) : privateFolder()),
      hostPrefix_("braid-" + self.host + "-") {
  std::ranges::replace(hostPrefix_, '/', '_');
  stem_ = path_ + "/" + hostPrefix_ + std::to_string(self.pid) + "." + self.id;
}

std::string Folder::write(const char* ending, const std::string& text) {
  std::string path = stem_ + ending;
  const std::string draft = stem_ + ".new";
  Status status = prepare();
  const bool prepared = status.ok();
  if (prepared && !std::exchange(tidied_, true)) removeOldFiles();
  if (prepared) status = writeNew(draft, text);
  if (status.ok() && rename(draft.c_str(), path.c_str()) != 0)
    status = Status::fromErrno("cannot write " + path, errno);
  if (status.ok()) return path;
  if (prepared) unlink(draft.c_str());
  if (!std::exchange(warned_, true)) {
    log::warn(
        "going on without metrics and flight records until NCCL_BRAID_METRICS_DIR names a folder that takes "
        "them: " +
        status.message());
  }
  return {};
}

void Folder::remove(const char* ending) const { unlink((stem_ + ending).c_str()); }

Status Folder::prepare() const {
  for (size_t slash = path_.find('/', 1); chosen_ && slash != std::string::npos;
       slash = path_.find('/', slash + 1))
    mkdir(path_.substr(0, slash).c_str(), 0777);
  if (mkdir(path_.c_str(), chosen_ ? 0777 : 0700) != 0 && errno != EEXIST)
    return Status::fromErrno("cannot make " + path_, errno);
  // Anyone can put something at a well-known name among the temporary files.
  struct stat facts {};
  if (chosen_ || (lstat(path_.c_str(), &facts) == 0 && S_ISDIR(facts.st_mode) && facts.st_uid == geteuid()))
    return {};
  return {Blame::kSystem, path_ + " is not a folder of this user"};
}

// Only files with exactly the names that a process of this host writes.
void Folder::removeOldFiles() const {
  const time_t old = std::time(nullptr) - kSecondsUntilOld;
  std::vector<std::pair<time_t, std::string>> records;
  for (const std::string& name : entriesOf(path_)) {
    if (!name.starts_with(hostPrefix_)) continue;
    const std::string_view ending = endingAfterProcess(std::string_view(name).substr(hostPrefix_.size()));
    std::string path = path_ + "/" + name;
    struct stat facts {};
    if (lstat(path.c_str(), &facts) != 0) continue;
    if (ending == ".prom" || ending == ".new") {
      // The metrics of a process that has ended would otherwise be scraped for ever.
      if (facts.st_mtime < old) unlink(path.c_str());
    } else if (ending == ".routine.json" || ending == ".stall.json" || ending == ".error.json") {
      records.emplace_back(facts.st_mtime, std::move(path));
    }
  }
  std::ranges::sort(records, std::greater());
  for (size_t index = kMaxRecordsKept; index < records.size(); ++index) {
    if (records[index].first < old) unlink(records[index].second.c_str());
  }
}

}  // namespace braid::recorder
