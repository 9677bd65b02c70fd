#include "tools/try/step/step.h"

#include <fmt/core.h>

#include <filesystem>

#include "plugin/base/util/text.h"
#include "tools/common/whole_file.h"
#include "tools/try/rounding.h"
#include "tools/try/step/collective_log.h"

namespace braid::tools::rig {
namespace {

// A built-in step sends the type of the user's tensors, if there are any.
Calls callsOf(const Options& options, Collective collective, Type usual, size_t elements, double times) {
  Type type = usual;
  if (!options.tensors.empty())
    type = (traitsOf(collective).reduces ? options.tensors.back() : options.tensors.front()).type;
  return {collective, type, elements * traitsOf(type).bytes, times};
}

constexpr size_t kGpt2Layers = 12;
constexpr size_t kGpt2LayerWeights = 7'087'872;
constexpr size_t kGpt2OtherWeights = 39'385'344;

Step ddpStep(const Options& options) {
  constexpr size_t kFirstBucket = 1 << 20, kBucket = 25 << 20;
  const auto [collective, type, bytes, times] = callsOf(
      options, Collective::kAllReduce, Type::kFloat, kGpt2Layers * kGpt2LayerWeights + kGpt2OtherWeights, 1);
  const size_t fullBuckets = (bytes - kFirstBucket) / kBucket;
  return {{"DDP on 124 million weights: the gradients are summed in buckets of 25 MiB"},
          {{collective, type, kFirstBucket},
           {collective, type, kBucket, static_cast<double>(fullBuckets)},
           {collective, type, (bytes - kFirstBucket) % kBucket}}};
}

Step fsdpStep(const Options& options) {
  using enum Collective;
  return {
      {"FSDP on 124 million weights: each of 12 layers is gathered twice, and its gradients are scattered"},
      {callsOf(options, kAllGather, Type::kBfloat16, kGpt2OtherWeights, 1),
       callsOf(options, kAllGather, Type::kBfloat16, kGpt2LayerWeights, 2 * kGpt2Layers),
       callsOf(options, kReduceScatter, Type::kBfloat16, kGpt2LayerWeights, kGpt2Layers),
       callsOf(options, kReduceScatter, Type::kBfloat16, kGpt2OtherWeights, 1)}};
}

Step decodingStep(const Options& options) {
  constexpr size_t kLayers = 32, kSequences = 8, kWidth = 4096, kVocabulary = 32'000;
  return {{"tensor-parallel decoding of one token for 8 sequences, through 32 layers of width 4096"},
          {callsOf(options, Collective::kAllReduce, Type::kBfloat16, kSequences * kWidth, 2 * kLayers),
           callsOf(options, Collective::kAllGather, Type::kBfloat16, kSequences * kVocabulary, 1)}};
}

Step expertStep(const Options& options) {
  constexpr size_t kLayers = 12, kTokens = 2048, kExperts = 2, kWidth = 1024;
  return {
      {"2048 tokens a rank go to 2 experts and back, in both passes through 12 layers of width 1024"},
      {callsOf(options, Collective::kAllToAll, Type::kBfloat16, kTokens * kExperts * kWidth, 4 * kLayers)}};
}

Step loggedStep(const std::string& path) {
  constexpr size_t kMaxLogBytes = size_t{1} << 30;
  if (path != "-" && !std::filesystem::exists(path)) {
    throw std::runtime_error(
        fmt::format("--workload: '{}' is no file, and none of ddp, fsdp, tp-decode and moe", path));
  }
  try {
    return stepInLog(decodeText(readWholeFile(path, kMaxLogBytes)));
  } catch (const std::invalid_argument& error) {
    throw std::runtime_error(fmt::format("{} {}", path, error.what()));
  } catch (const std::length_error& error) {
    throw std::runtime_error(fmt::format("{}; keep a few steps of it with `tail -n 100000`", error.what()));
  }
}

// Those within the same power of two become calls of their mean size.
std::vector<Calls> mergeSimilar(const std::vector<Calls>& all) {
  std::vector<Calls> merged;
  for (const Calls& calls : all) {
    const auto similar = std::ranges::find_if(merged, [&](const Calls& other) {
      return other.collective == calls.collective && other.type == calls.type &&
             std::bit_width(other.bytes) == std::bit_width(calls.bytes);
    });
    if (similar == merged.end()) {
      merged.push_back(calls);
      continue;
    }
    similar->times += calls.times;
    similar->bytes = std::llround(std::lerp(static_cast<double>(similar->bytes),
                                            static_cast<double>(calls.bytes), calls.times / similar->times));
  }
  return merged;
}

}  // namespace

Step findStep(const Options& options) {
  const std::string name = lowerCase(options.workload);
  if (name == "ddp") return ddpStep(options);
  if (name == "fsdp") return fsdpStep(options);
  if (name == "tp-decode") return decodingStep(options);
  if (name == "moe") return expertStep(options);
  return loggedStep(options.workload);
}

std::vector<Part> partsOf(const Step& step, const Options& options) {
  std::vector<Part> parts;
  for (const Calls& calls : mergeSimilar(step.calls)) {
    const size_t pieces = divideUp(calls.bytes, options.maxBytes);
    parts.push_back(
        {options.kindOf(calls.collective, calls.type).resized(calls.bytes / pieces, options.ranks()),
         calls.times * static_cast<double>(pieces)});
  }
  return parts;
}

}  // namespace braid::tools::rig
