// The live view: the report, drawn again every two seconds to fit the terminal.
#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <cstdio>
#include <ctime>

#include "plugin/base/util/text.h"
#include "tools/common/interruption.h"
#include "tools/common/terminal.h"
#include "tools/report/output.h"
#include "tools/report/summary.h"

namespace braid::tools::report {
namespace {

constexpr int kRefreshMilliseconds = 2000;
constexpr size_t kMaxFindingsWatched = 3;
constexpr const char* kPlain = "";
constexpr const char* kBold = "\033[1m";
constexpr const char* kInverse = "\033[7m";
constexpr const char* kRed = "\033[1;31m";
constexpr const char* kGreen = "\033[32m";
constexpr const char* kYellow = "\033[33m";

void put(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

// The terminal's second screen, without a cursor.
class Screen {
 public:
  Screen() { put("\033[?1049h\033[?25l"); }
  ~Screen() { put("\033[?25h\033[?1049l"); }
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
};

class Frame {
 public:
  Frame() {
    if (winsize size{}; ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) size_ = size;
  }

  size_t width() const { return size_.ws_col; }
  size_t linesLeft() const { return size_.ws_row - lines_; }

  void addLine(const char* style, const std::string& line) {
    if (linesLeft() == 0) return;
    text_ += fmt::format("\033[{};1H\033[2K{}{}\033[0m", ++lines_, style, asText(line).substr(0, width()));
  }

  void addParagraph(const char* style, std::string_view text) {
    while (text.size() > width()) {
      const size_t end = std::min(text.rfind(' ', width()), width());
      addLine(style, std::string(text.substr(0, end)));
      text.remove_prefix(end + (text[end] == ' ' ? 1 : 0));
    }
    addLine(style, std::string(text));
  }

  void draw() {
    while (linesLeft() > 0) addLine(kPlain, "");
    put(text_);
  }

 private:
  winsize size_{.ws_row = 24, .ws_col = 80};
  size_t lines_ = 0;
  std::string text_;
};

void addFindings(Frame& frame, const Report& report) {
  const std::vector<Finding>& findings = report.findings;
  if (findings.empty()) frame.addParagraph(kGreen, noCulpritText(report.job));
  for (size_t index = 0; index < std::min(findings.size(), kMaxFindingsWatched); ++index) {
    const Finding& finding = findings[index];
    frame.addParagraph(kRed, (index == 0 ? "Likely culprit: " : "Also: ") + finding.culprit);
    if (index > 0) continue;
    frame.addParagraph(kPlain, finding.evidence + ".");
    if (!finding.collective.empty() && finding.cause != "mismatch")
      frame.addParagraph(kPlain, "The collective: " + finding.collective + ".");
  }
}

void addTable(Frame& frame, const Report& report) {
  constexpr size_t kNarrow = 120;
  const size_t all = report.job.processes().size();
  const size_t room = std::max<size_t>(frame.linesLeft(), 3) - 1;
  std::vector<Row> rows = rowsOf(report, all > room ? room - 1 : room);
  // The pid and the GPU give way to the figures.
  for (Row& row : rows) {
    if (frame.width() < kNarrow)
      row.cells[0].resize(std::min(row.cells[0].size(), row.cells[0].find(" (pid ")));
  }
  const std::vector<std::string> lines = linesOf(rows);
  frame.addLine(kInverse, fmt::format("{:<{}}", lines[0], frame.width()));
  for (size_t index = 0; index < rows.size(); ++index)
    frame.addLine(rows[index].isCulprit     ? kRed
                  : rows[index].isInTrouble ? kYellow
                                            : kPlain,
                  lines[index + 1]);
  if (all > rows.size()) frame.addLine(kPlain, fmt::format("and {} more", all - rows.size()));
}

void draw(const Report& report, const std::vector<std::string>& folders) {
  Frame frame;
  frame.addLine(kBold, fmt::format("braid report, {}. Ctrl-C ends it.",
                                   timeOfDay(static_cast<double>(std::time(nullptr)))));
  if (report.job.processes().empty()) {
    frame.addParagraph(kPlain, "Waiting for a flight record in " + join(folders, ", ") +
                                   ". Every rank needs NCCL_BRAID_METRICS_DIR.");
    return frame.draw();
  }
  frame.addParagraph(report.life.state == "running" ? kPlain : kYellow, report.life.sentence);
  if (const std::string missing = missingRanksText(report.job); !missing.empty())
    frame.addParagraph(kYellow, missing);
  if (!report.skipped.empty())
    frame.addLine(kPlain,
                  fmt::format("Files skipped: {}. Without --watch, each is named.", report.skipped.size()));
  frame.addLine(kPlain, "");
  addFindings(frame, report);
  frame.addLine(kPlain, "");
  addTable(frame, report);
  frame.draw();
}

}  // namespace

void watch(const std::vector<std::string>& folders) {
  if (isatty(STDOUT_FILENO) == 0)
    throw std::runtime_error("--watch needs a terminal; without it, the report is printed once");
  const Interruption interruption;
  const Screen screen;
  pollfd signals{interruption.fd(), POLLIN, 0};
  do {
    draw(makeReport(folders), folders);
  } while (poll(&signals, 1, kRefreshMilliseconds) <= 0);
}

}  // namespace braid::tools::report
