// What the doctor's reports are written with.
#pragma once

#include <fmt/core.h>

#include "tools/common/terminal.h"
#include "tools/doctor/checkup.h"

namespace braid::doctor {

// Much of the text is the user's or another host's, and must neither steer the terminal nor forge a line.
class Page {
 public:
  template <class... Values>
  void line(fmt::format_string<Values...> pattern, Values&&... values) {
    std::string raw = fmt::format(pattern, std::forward<Values>(values)...);
    raw.erase(raw.find_last_not_of(' ') + 1);
    text_ += tools::asText(raw) + '\n';
  }
  void fact(std::string_view label, const std::string& value) { line("{:<11}{}", label, value); }
  void heading(std::string_view title) {
    text_ += '\n';
    line("{}", title);
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

inline std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// The worst first.
void addFindings(std::vector<Finding> findings, Page& page);

// "1 error, 2 warnings, 0 notes"
std::string formatTally(const std::vector<Finding>& findings);

}  // namespace braid::doctor
