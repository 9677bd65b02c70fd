#include "tools/doctor/checkup_json.h"
#include "tools/doctor/report.h"

namespace braid::doctor {

std::string formatJson(const Checkup& checkup) {
  nlohmann::json json = checkup;
  json["version"] = kFormatVersion;
  json["errors"] = checkup.count(Severity::kError);
  json["warnings"] = checkup.count(Severity::kWarning);
  return jsonText(json);
}

Checkup parseJson(const std::string& text) {
  try {
    const nlohmann::json json = nlohmann::json::parse(text);
    if (json.at("version") == kFormatVersion) return json.get<Checkup>();
  } catch (const nlohmann::json::exception&) {  // NOLINT(bugprone-empty-catch): it has the same cure
  }
  throw std::runtime_error("the other end is not this version of `braid doctor`; run the same on both hosts");
}

}  // namespace braid::doctor
