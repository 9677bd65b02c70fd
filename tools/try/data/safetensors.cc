#include "tools/try/data/safetensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

namespace braid::tools::rig {
namespace {

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

uint64_t headerBytesOf(std::string_view file) {
  uint64_t bytes = 0;
  std::memcpy(&bytes, file.data(), kLengthBytes);
  return bytes;
}

[[noreturn]] void refuseAsCut(std::string_view part) {
  throw std::invalid_argument(fmt::format("is cut short in {}; download or copy it again", part));
}

[[noreturn]] void refuseAsDamaged(std::string_view why) {
  throw std::invalid_argument(fmt::format("has a damaged header ({}); download or save it again", why));
}

}  // namespace

bool looksLikeSafetensors(std::string_view file) {
  return file.size() > kLengthBytes && file[kLengthBytes] == '{' && headerBytesOf(file) > 0 &&
         headerBytesOf(file) <= kMaxHeaderBytes;
}

std::vector<StoredTensor> tensorsIn(std::string_view file) {
  if (!looksLikeSafetensors(file)) {
    throw std::invalid_argument(
        "does not start as safetensors files do; raw values need a name that ends in .bf16, .fp16 or .fp32");
  }
  const size_t headerBytes = headerBytesOf(file);
  if (headerBytes > file.size() - kLengthBytes) refuseAsCut("its header");
  const auto header = nlohmann::json::parse(file.substr(kLengthBytes, headerBytes), nullptr, false);
  if (!header.is_object()) refuseAsDamaged("it is not JSON");

  const std::string_view data = file.substr(kLengthBytes + headerBytes);
  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    try {
      const auto [begin, end] = entry.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
      if (begin > end) refuseAsDamaged(name + " ends before it begins");
      if (end > data.size()) refuseAsCut("the tensor " + name);
      if (begin < end) tensors.push_back({entry.at("dtype"), data.substr(begin, end - begin)});
    } catch (const nlohmann::json::exception&) {
      refuseAsDamaged(name + " lacks a dtype or data_offsets");
    }
  }
  std::ranges::sort(tensors, {}, [](const StoredTensor& tensor) { return tensor.bytes.data(); });
  const auto overlap = [](const StoredTensor& first, const StoredTensor& next) {
    return first.bytes.end() > next.bytes.begin();
  };
  if (std::ranges::adjacent_find(tensors, overlap) != tensors.end()) refuseAsDamaged("two tensors overlap");
  return tensors;
}

}  // namespace braid::tools::rig
