// Inputs from the user's tensors, and random bytes.
#include <set>

#include "tests/system/nccl/tensor_files.h"
#include "tools/try/data/tensor_file.h"
#include "tools/try/rank/values.h"

using namespace braid::test;
using namespace braid::tools::rig;

namespace {

std::string safetensorsOf(const std::string& header, const std::string& data) {
  return bytesOfValue<uint64_t>(header.size()) + header + data;
}

constexpr const char* kMixedHeader = R"({"__metadata__": {"format": "pt"},
  "a": {"dtype": "BF16", "shape": [500], "data_offsets": [2400, 3400]},
  "ids": {"dtype": "I64", "shape": [100], "data_offsets": [1600, 2400]},
  "norm": {"dtype": "F32", "shape": [100], "data_offsets": [1200, 1600]},
  "z": {"dtype": "BF16", "shape": [20, 30], "data_offsets": [0, 1200]}}  )";

}  // namespace

TEST_CASE("a safetensors file gives its commonest floats, in the stored order", "[data]") {
  const ScratchFolder folder;
  const std::string data = normalValues<Bfloat16>(1700);
  const std::string name = GENERATE("model.safetensors", "blob", "misnamed.fp32");
  const TensorFile file = readTensorFile(savedIn(folder, name, safetensorsOf(kMixedHeader, data)));
  CHECK(file.type == Type::kBfloat16);
  CHECK(file.values == data.substr(0, 1200) + data.substr(2400));
}

TEST_CASE("a tensor file of the wrong kind is refused with the cause", "[data]") {
  const ScratchFolder folder;
  const std::string data = normalValues<Bfloat16>(1700);
  const std::string whole = safetensorsOf(kMixedHeader, data);
  const auto withTensor = [&](const std::string& entry) {
    return safetensorsOf("{\"w\": " + entry + "}", data);
  };
  const std::array<std::string, 3> cases[] = {
      {"a.bf16", "", "has only 0 values"},
      {"a.fp32", data + "x", "cut short: 3401 bytes"},
      {"a.bin", data, "tells no type"},
      {"a.bf16", "PK\3\4" + data, "torch.save"},
      {"a.fp32", "\x93NUMPY" + data, "NumPy"},
      {"a.fp32", "0.5, 0.25\r\n", "is text"},
      {"a.safetensors", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"a.safetensors", data, "does not start as safetensors"},
      {"a.safetensors", whole.substr(0, 50), "cut short in its header"},
      {"a.safetensors", whole.substr(0, whole.size() - 2), "cut short in the tensor a"},
      {"a.safetensors", withTensor("["), "not JSON"},
      {"a.safetensors", withTensor("7"), "w lacks a dtype"},
      {"a.safetensors", withTensor(R"({"dtype": "F16", "data_offsets": [8, 0]})"), "ends before"},
      {"a.safetensors", withTensor(R"({"dtype": "I8", "data_offsets": [0, 3400]})"), "has no BF16"}};
  for (const auto& [name, bytes, cause] : cases)
    CHECK_THROWS_WITH(readTensorFile(savedIn(folder, name, bytes)), Mentions(name) && Mentions(cause));

  CHECK_THROWS_WITH(readTensorFile(folder.path()), Mentions("is a folder"));
  CHECK_THROWS_WITH(readTensorFile(folder.path() / "none.bf16"), Mentions("No such file"));
  const std::string huge = savedIn(folder, "huge.bf16", "");
  std::filesystem::resize_file(huge, size_t{3} << 30);
  CHECK_THROWS_WITH(readTensorFile(huge), Mentions("larger than 2 GiB") && Mentions("smaller shard"));
}

TEST_CASE("ranks get different slices, and their sum is checked", "[data]") {
  constexpr int kRanks = 3;
  constexpr size_t kCount = 2500;  // More than the file has.
  const ScratchFolder folder;
  const Tensor tensor(savedIn(folder, "values", normalValues<float>(1000)));
  const Values values({.inputs = Inputs::kTensor}, kRanks, 5, &tensor);
  std::set<std::vector<float>> slices;
  std::vector<float> slice(kCount), sums(kCount);
  for (int rank = 0; rank < kRanks; ++rank) {
    values.write(rank, 0, kCount, reinterpret_cast<char*>(slice.data()));
    slices.insert(slice);
    std::ranges::transform(sums, slice, sums.begin(), std::plus());
  }
  CHECK(slices.size() == kRanks);

  sums[1500] *= 1.001F;
  sums[2000] = NAN;
  sums[2499] = INFINITY;
  Mismatch mismatch;
  values.compare(Values::kReduced, 0, kCount, reinterpret_cast<char*>(sums.data()), 0, mismatch);
  CHECK(mismatch.count == 3);
  CHECK(mismatch.firstIndex == 1500);
}

TEST_CASE("every collective carries tensors, with the same bits as stock", "[data]") {
  const ScratchFolder folder;
  std::string halves = normalValues<Half>(3001);
  for (const float odd : {NAN, INFINITY, -INFINITY, 1e-7F, -0.F}) halves += bytesOfValue(Half(odd));
  for (int i = 0; i < 2000; ++i) halves += bytesOfValue(Half(i % 3 == 0 ? -60000.F : 60000.F));
  const CommandResult result = braidTry(
      "all -N 3 --net both --algo ring --proto simple -b 300K -e 300K -n 1 -w 0 --rounds 1", {},
      {"--data", savedIn(folder, "a.bf16", normalValues<Bfloat16>(50'001)), "--data",
       savedIn(folder, "b.FP16", halves), "--data", savedIn(folder, "c.fp32", normalValues<float>(999))});
  requireRightOverBraid(result);
  CHECK_THAT(result.out,
             Mentions("# Data: 50001 bfloat16 values") && Mentions("same bits as stock's in 21 of 21"));
}

TEST_CASE("a flipped bit is found in tensors and in random bytes", "[data]") {
  const ScratchFolder folder;
  const std::string file = savedIn(folder, "a.fp32", normalValues<float>(5000));
  const std::string inputs = GENERATE_COPY("--data=" + file, std::string("--random-bytes"));
  const CommandResult result = braidTryWrapped("flip", "-b 64K -e 64K -n 1 -w 0 --proto simple", {inputs});
  CHECK(result.status == 1);
  CHECK_THAT(result.err, Mentions("wrong results over Braid"));
}

TEST_CASE("sums within the bound of rounding fail if stock's bits are others", "[data]") {
  const ScratchFolder folder;
  const CommandResult result = braidTryWrapped(
      "shade", "reduce-scatter -N 4 --net both --algo ring --proto simple -e 64K -n 1 -w 0 --rounds 1",
      {"--data", savedIn(folder, "a.fp32", normalValues<float>(5000))});
  CHECK(result.status == 1);
  CHECK_THAT(result.err, Mentions("other bits over Braid than over stock"));
}

TEST_CASE("CollNet is compared with stock's own algorithm, whose bits may differ", "[data]") {
  const ScratchFolder folder;
  const CommandResult result =
      braidTry("-N 4 --net both --algo collnet-chain -b 64K -e 64K -n 1 -w 0 --rounds 1", {},
               {"--data", savedIn(folder, "a.bf16", normalValues<Bfloat16>(5000))});
  INFO(result.err);
  CHECK(result.status == 0);
  CHECK_THAT(result.out, Mentions("# CollNet took ") && Mentions("summed in another order"));
}

TEST_CASE("random bytes take every value evenly, summed or not", "[data]") {
  const int source = GENERATE(0, 3, +Values::kReduced);
  std::string bytes(1 << 20, '\0');
  Values(Operation::ofRandomBytes(Collective::kAllReduce), 4, 1, nullptr)
      .write(source, 0, bytes.size() / 4, bytes.data());
  std::array<int, 1024> counts{};
  for (size_t i = 0; i < bytes.size(); ++i) ++counts[i % 4 * 256 + static_cast<uint8_t>(bytes[i])];
  CHECK(std::ranges::min(counts) > 850);
  CHECK(std::ranges::max(counts) < 1200);
}

TEST_CASE("every collective carries random bytes", "[data]") {
  requireRightOverBraid(braidTry("all -N 3 --random-bytes -b 100K -e 100K -n 1 -w 0"));
}
