// The profile file.
#include "tuner/profile.h"

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <set>
#include <variant>

#include "plugin/base/util/text.h"
#include "tuner/user_text.h"

namespace braid::tuner {
namespace {

constexpr const char* kVersionKey = "braid_profile";
constexpr const char* kVersion = "1";
constexpr size_t kMaxLabelBytes = 64;
constexpr size_t kSourceColumn = 26;

struct Field {
  const char* key;
  std::variant<std::string Profile::*, int Profile::*, double Profile::*, GpuLink Profile::*,
               NicKind Profile::*>
      member;
  double minimum = 0;
  double maximum = 0;
  bool required = false;
};

constexpr Field kFields[] = {
    {"name", &Profile::name},
    {"gpus", &Profile::gpus, 0, 1024},
    {"gpu", &Profile::gpu},
    {"compute_capability", &Profile::computeCapability, 0, 999},
    {"gpu_link", &Profile::gpuLink},
    {"gpu_link_gbps", &Profile::gpuLinkGbps, 0, 1e6},
    {"nics", &Profile::nics, 1, 128},
    {"nic", &Profile::nic},
    {"nic_gbps", &Profile::nicGbps, 0.001, 1e4, true},
    {"latency_us", &Profile::latencyUs, 0.01, 1e6, true},
    {"message_us", &Profile::messageUs, 0, 1e6},
    {"flow_gbps", &Profile::flowGbps, 0, 1e4},
};

std::vector<std::string> wordsFor(GpuLink) { return {"pcie", "nvlink", "nvswitch"}; }
std::vector<std::string> wordsFor(NicKind) { return {"tcp", "erdma", "roce", "infiniband"}; }

// Keeps the decimal point a point, whatever locale the host program set. <charconv> would bring in libm.
class PlainLocale {
 public:
  PlainLocale() {
    static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
    previous_ = uselocale(plain);
  }
  PlainLocale(const PlainLocale&) = delete;
  PlainLocale& operator=(const PlainLocale&) = delete;
  ~PlainLocale() { uselocale(previous_); }

 private:
  locale_t previous_;
};

std::optional<double> parseDecimal(const std::string& text) {
  const PlainLocale locale;
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0') return std::nullopt;
  return number;
}

// Reads back exactly.
std::string decimalText(double number) {
  const PlainLocale locale;
  const std::string brief = format("%.15g", number + 0.0);  // the sum turns -0 into 0
  return parseDecimal(brief) == number ? brief : format("%.17g", number);
}

// A source may be in any language, but stays on its line.
std::string sourceText(std::string_view source) {
  std::string text(source);
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' '; }, ' ');
  return std::string(trim(text));
}

template <class Value>
std::string valueText(const Value& value) {
  if constexpr (std::is_same_v<Value, std::string>) {
    std::string label = printable(value).substr(0, kMaxLabelBytes);
    std::ranges::replace(label, '#', '?');
    return label;
  } else if constexpr (std::is_enum_v<Value>) {
    return wordsFor(value)[static_cast<size_t>(value)];
  } else {
    return decimalText(value);
  }
}

std::string fieldText(const Field& field, const Profile& profile) {
  return std::visit([&](auto member) { return valueText(profile.*member); }, field.member);
}

template <class Value>
Status readValue(const Field& field, std::string_view text, Value& value) {
  if constexpr (std::is_same_v<Value, std::string>) {
    value = trim(valueText(std::string(text)));
  } else if constexpr (std::is_enum_v<Value>) {
    auto place = findWord(field.key, text, wordsFor(value));
    BRAID_TRY(place.status());
    value = static_cast<Value>(*place);
  } else {
    const double number = parseDecimal(std::string(text)).value_or(-1);
    const bool inRange = number >= field.minimum && number <= field.maximum;
    if (inRange) value = static_cast<Value>(number);
    if (!inRange || value != number) {
      return {Blame::kUsage,
              format("%s is %s; give a %s from %s to %s, without a unit or comma", field.key,
                     shown(text).c_str(), std::is_integral_v<Value> ? "whole number" : "number",
                     valueText(field.minimum).c_str(), valueText(field.maximum).c_str())};
    }
  }
  return {};
}

// KEY = VALUE  # SOURCE
struct Assignment {
  explicit Assignment(std::string_view line) {
    const size_t hash = std::min(line.find('#'), line.size());
    source = trim(line.substr(std::min(hash + 1, line.size())));
    text = trim(line.substr(0, hash));
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos) return;
    key = trim(text.substr(0, equals));
    value = trim(text.substr(equals + 1));
    if (value.size() >= 2 && value.front() == '"' && value.back() == '"') {
      value = value.substr(1, value.size() - 2);
    }
  }

  std::string_view text;
  std::string_view key;
  std::string_view value;
  std::string_view source;
};

Status checkVersion(const Assignment& line) {
  if (plainWord(line.key) != plainWord(kVersionKey)) {
    return {Blame::kUsage, format("a profile starts with '%s = %s', not %s", kVersionKey, kVersion,
                                  shown(line.text).c_str())};
  }
  if (line.value == kVersion) return {};
  return {Blame::kUsage, format("this Braid reads version %s of profiles, not %s; use a newer Braid",
                                kVersion, shown(line.value).c_str())};
}

Status assign(const Assignment& line, Profile& profile, std::set<std::string>& given) {
  if (line.key.empty()) return {Blame::kUsage, shown(line.text) + " is not KEY = VALUE or a # comment"};
  std::vector<std::string> keys;
  for (const Field& field : kFields) keys.emplace_back(field.key);
  auto place = findWord("key", line.key, keys);
  BRAID_TRY(place.status());
  const Field& field = kFields[*place];
  if (!given.insert(field.key).second) return {Blame::kUsage, keys[*place] + " is given twice; keep one"};
  if (const std::string source = sourceText(line.source); !source.empty())
    profile.sources[field.key] = source;
  return std::visit([&](auto member) { return readValue(field, line.value, profile.*member); }, field.member);
}

}  // namespace

bool looksLikeProfile(std::string_view text) {
  auto lines = linesOf(text, "");
  if (!lines.ok()) return false;
  return std::ranges::any_of(*lines, [](const std::string& line) {
    const std::string key = plainWord(Assignment(line).key);
    return key == plainWord(kVersionKey) || key == "nicgbps";
  });
}

Result<Profile> parseProfile(std::string_view text, const std::string& file) {
  auto lines = linesOf(text, file);
  BRAID_TRY(lines.status());
  Profile profile;
  std::set<std::string> given;
  for (size_t i = 0; i < lines->size(); ++i) {
    const Assignment line((*lines)[i]);
    if (line.text.empty()) continue;
    const bool isFirst = given.insert(kVersionKey).second;
    BRAID_TRY(atLine(isFirst ? checkVersion(line) : assign(line, profile, given), file, i + 1));
  }
  for (const Field& field : kFields) {
    if (!field.required || given.contains(field.key)) continue;
    return Status(Blame::kUsage, format("%s lacks %s; `braid tuner profiles NAME` prints a whole profile",
                                        file.c_str(), field.key));
  }
  if (profile.name.empty()) profile.name = trim(valueText(file.substr(file.rfind('/') + 1)));
  return profile;
}

std::string profileText(const Profile& profile) {
  std::string text = format("%s = %s\n", kVersionKey, kVersion);
  for (const Field& field : kFields) {
    std::string line = format("%s = %s", field.key, fieldText(field, profile).c_str());
    if (const auto source = profile.sources.find(field.key); source != profile.sources.end()) {
      line.resize(std::max(line.size() + 1, kSourceColumn), ' ');
      line.append("# ").append(sourceText(source->second));
    }
    text.append(trim(line)).append("\n");
  }
  return text;
}

std::string canonicalFigures(const Profile& profile) {
  std::vector<std::string> figures;
  for (const Field& field : kFields) {
    if (std::holds_alternative<std::string Profile::*>(field.member)) continue;
    figures.push_back(format("%s=%s", field.key, fieldText(field, profile).c_str()));
  }
  return join(figures, " ");
}

std::string nameOf(GpuLink link) { return valueText(link); }
std::string nameOf(NicKind nic) { return valueText(nic); }

}  // namespace braid::tuner
