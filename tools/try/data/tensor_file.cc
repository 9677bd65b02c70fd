#include "tools/try/data/tensor_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "plugin/base/util/text.h"
#include "tools/common/byte_size.h"
#include "tools/common/whole_file.h"
#include "tools/try/data/safetensors.h"

namespace braid::tools::rig {
namespace {

constexpr size_t kMaxFileBytes = size_t{2} << 30;
constexpr size_t kMinValues = 256;  // So that every rank can start at a place of its own.
constexpr std::string_view kKinds =
    "--data takes a .safetensors file, or raw values in a .bf16, .fp16 or .fp32 file, as "
    "tools/capture_tensors.py writes them";

struct Format {
  Type type;
  std::string_view extension;
  std::string_view dtype;
};
constexpr std::array<Format, 3> kFormats{
    {{Type::kBfloat16, ".bf16", "BF16"}, {Type::kHalf, ".fp16", "F16"}, {Type::kFloat, ".fp32", "F32"}}};

// Any bytes are valid raw values, so other kinds of file must be told by how they start.
void refuseOtherKinds(std::string_view file) {
  constexpr std::pair<std::string_view, std::string_view> kSignatures[] = {
      {"PK\3\4", "a zip archive, as torch.save writes"},
      {"\x93NUMPY", "a NumPy file"},
      {"GGUF", "a GGUF file"},
      {std::string_view("\x1f\x8b\x08\x08"), "compressed with gzip"},
      {std::string_view("\x1f\x8b\x08\0", 4), "compressed with gzip"}};
  if (file.starts_with("version https://git-lfs"))
    throw std::invalid_argument("is only a Git LFS pointer; fetch the file itself with `git lfs pull`");
  for (const auto& [signature, kind] : kSignatures) {
    if (file.starts_with(signature)) throw std::invalid_argument(fmt::format("is {}; {}", kind, kKinds));
  }
  const auto isText = [](unsigned char letter) { return std::isprint(letter) || std::isspace(letter); };
  const std::string start = decodeText(file.substr(0, 4096));
  if (!start.empty() && std::ranges::all_of(start, isText))
    throw std::invalid_argument(fmt::format("is text; {}", kKinds));
}

void requireWholeValues(std::string_view bytes, Type type) {
  if (bytes.size() % traitsOf(type).bytes == 0) return;
  throw std::invalid_argument(
      fmt::format("is cut short: {} bytes are no whole number of {} values; copy or capture it again",
                  bytes.size(), traitsOf(type).name));
}

TensorFile fromSafetensors(const std::string& path, std::string_view file) {
  const std::vector<StoredTensor> tensors = tensorsIn(file);
  const auto bytesOf = [&](const Format& format) {
    size_t bytes = 0;
    for (const StoredTensor& tensor : tensors)
      bytes += tensor.dtype == format.dtype ? tensor.bytes.size() : 0;
    return bytes;
  };
  const Format commonest = std::ranges::max(kFormats, {}, bytesOf);
  if (bytesOf(commonest) == 0)
    throw std::invalid_argument("has no BF16, F16 or F32 tensor; name a model that is not quantized");
  TensorFile result{path, commonest.type};
  result.values.reserve(bytesOf(commonest));
  for (const StoredTensor& tensor : tensors) {
    if (tensor.dtype != commonest.dtype) continue;
    requireWholeValues(tensor.bytes, commonest.type);
    result.values += tensor.bytes;
  }
  return result;
}

TensorFile readEitherKind(const std::string& path) {
  if (std::filesystem::is_directory(path))
    throw std::invalid_argument(fmt::format("is a folder; {}", kKinds));
  std::string file = readWholeFile(path, kMaxFileBytes);
  refuseOtherKinds(file);
  const std::string extension = lowerCase(std::filesystem::path(path).extension().string());
  if (extension == ".safetensors" || looksLikeSafetensors(file)) return fromSafetensors(path, file);
  const auto* format = std::ranges::find(kFormats, extension, &Format::extension);
  if (format == kFormats.end())
    throw std::invalid_argument(fmt::format("has a name that tells no type; {}", kKinds));
  requireWholeValues(file, format->type);
  return {path, format->type, std::move(file)};
}

}  // namespace

TensorFile readTensorFile(const std::string& path) {
  try {
    TensorFile file = readEitherKind(path);
    if (file.count() >= kMinValues) return file;
    throw std::invalid_argument(
        fmt::format("has only {} values; name a file with {} or more", file.count(), kMinValues));
  } catch (const std::invalid_argument& error) {
    throw std::runtime_error(fmt::format("{} {}", path, error.what()));
  } catch (const std::length_error&) {
    throw std::runtime_error(fmt::format(
        "{} is larger than {}; name a smaller shard, or take a sample with tools/capture_tensors.py", path,
        formatByteSize(kMaxFileBytes)));
  }
}

}  // namespace braid::tools::rig
