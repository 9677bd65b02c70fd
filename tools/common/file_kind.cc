#include "tools/common/file_kind.h"

#include "plugin/base/util/text.h"

namespace braid::tools {
namespace {

constexpr size_t kJudgedBytes = 64 << 10;

struct Sign {
  std::string_view start;
  std::string_view within;
  std::string_view kind;
};

// The first that fits counts.
constexpr Sign kSigns[] = {
    {"\177ELF", "", kProgram},
    {"%PDF", "", "a PDF"},
    {"\x89PNG", "", "a picture"},
    {"#!", "", kScript},
    {"<!DOCTYPE html", "", "a web page"},
    {"<html", "", "a web page"},
    {"<", "<system", "an NCCL topology in XML"},
    {"<", "<graphs", "an NCCL graph in XML"},
    {"<", "</", "XML"},
    {"{", "\"args\"", kNcclTestsJson},
    {"{", "\"planned_rounds\"", "the manifest of a folder of braid ab"},
    {"{", "\"findings\"", "JSON from braid doctor"},
    {"{", "\"logs\"", "JSON from braid results"},
    {"{", "\"arms\"", "JSON from braid ab or braid bench"},
    {"{", "\":", "JSON"},
    {"[", "\":", "JSON"},
    {"file,run,", "", "CSV from braid results"},
    {"baseline,arm,", "", "CSV from braid ab"},
    {"version,network,", "", "CSV from braid try"},
    {"", "Out of bounds values", "a log of nccl-tests or braid try"},
    {"", " NCCL INFO ", kNcclLog},
    {"", "collective_type,", kRuleFile},
    {"", "allreduce,", kRuleFile},
    {"", "braid_profile", kProfileFile},
};

}  // namespace

std::string kindOfFile(std::string_view bytes) {
  const std::string decoded = decodeText(bytes.substr(0, kJudgedBytes));
  const std::string_view text = trim(decoded);
  if (text.empty()) return "empty";
  for (const Sign& sign : kSigns) {
    if (!text.starts_with(sign.start) || text.find(sign.within) == std::string_view::npos) continue;
    // A log's first line may start with a bracket too.
    const bool isJson = sign.start == "{" || sign.start == "[";
    if (!isJson || trim(text.substr(1)).find_first_of("\"{") == 0) return std::string(sign.kind);
  }
  return text.find('\0') == std::string_view::npos ? "" : "binary data";
}

}  // namespace braid::tools
