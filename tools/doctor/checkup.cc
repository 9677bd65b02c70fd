#include "tools/doctor/checkup.h"

#include <algorithm>

namespace braid::doctor {
namespace {

bool isInBrackets(std::string_view text, size_t at) {
  return std::ranges::count(text.substr(0, at), '(') > std::ranges::count(text.substr(0, at), ')');
}

// Where the first clause that tells the user what to do begins.
size_t startOfCure(const std::string& text) {
  size_t start = std::string::npos;
  for (const char* opening :
       {"; did you mean", "; check ", "; configure ", "; give ", "; install ", "; write ", "; use ", "; set ",
        "; run ", "; start ", "; choose ", ": give ", ": use ", ": write ", ". Install ", ". Lift ",
        ". Give ", ". Set ", ". For full"}) {
    size_t at = text.find(opening);
    while (at != std::string::npos && isInBrackets(text, at)) at = text.find(opening, at + 1);
    start = std::min(start, at);
  }
  return start;
}

}  // namespace

void Checkup::relay(Severity severity, std::string id, const std::string& text, std::string fixIfNone) {
  const size_t cure = startOfCure(text);
  Finding finding{severity, std::move(id), text.substr(0, cure),
                  cure == std::string::npos ? std::move(fixIfNone) : text.substr(cure + 2)};
  const auto saysTheSame = [&](const Finding& earlier) { return finding.message.ends_with(earlier.message); };
  if (std::ranges::none_of(findings, saysTheSame)) findings.push_back(std::move(finding));
}

int Checkup::count(Severity severity) const {
  return static_cast<int>(std::ranges::count(findings, severity, &Finding::severity));
}

bool Checkup::usesFabric(const std::string& fabric) const {
  return std::ranges::count(rails, fabric, &RailFacts::fabric) != 0;
}

std::vector<const RailFacts*> Checkup::railsOn(const std::string& fabric) const {
  std::vector<const RailFacts*> found;
  for (const RailFacts& rail : rails) {
    if (rail.fabric == fabric) found.push_back(&rail);
  }
  return found;
}

size_t Checkup::placeOf(const RailFacts& rail) const {
  const auto siblings = railsOn(rail.fabric);
  return std::ranges::find(siblings, &rail) - siblings.begin();
}

}  // namespace braid::doctor
