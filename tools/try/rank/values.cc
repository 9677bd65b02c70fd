#include "tools/try/rank/values.h"

#include <cstring>

#include "tools/try/options.h"

namespace braid::tools::rig {
namespace {

constexpr size_t kBatch = 1024;

uint64_t scramble(uint64_t value) {
  value = (value ^ value >> 31) * 0x9e3779b97f4a7c15U;
  value = (value ^ value >> 29) * 0xd1342543de82ef95U;
  return value ^ value >> 32;
}

double largestOf(Type type) {
  if (type == Type::kHalf) return 0x1.ffcp15;
  return type == Type::kBfloat16 ? 0x1.fep127 : 0x1.fffffep127;
}

}  // namespace

double elementAt(Type type, const char* element) {
  return withType(type, [&]<class T>(T value) {
    std::memcpy(&value, element, sizeof value);
    return static_cast<double>(value);
  });
}

Values::Values(const Operation& operation, int ranks, uint32_t salt, const Tensor* tensor)
    : operation_(operation), type_(traitsOf(operation.type)), ranks_(ranks), salt_(salt), tensor_(tensor) {}

void Values::write(int source, size_t first, size_t count, char* elements) const {
  if (tensor_) return tensor_->read((sliceOf(source) + first) * type_.bytes, count * type_.bytes, elements);
  if (operation_.inputs == Inputs::kRandomBytes) return writeRandomBytes(source, first, count, elements);
  if (isPlainFloatSum()) return writePlainFloats(source, first, count, elements);
  withType(operation_.type, [&]<class T>(T value) {
    for (size_t i = 0; i < count; ++i) {
      value = static_cast<T>(expectedOf(source, first + i).value);
      std::memcpy(elements + i * sizeof value, &value, sizeof value);
    }
  });
}

void Values::compare(int source, size_t first, size_t count, const char* elements, size_t reportedAs,
                     Mismatch& mismatch) const {
  const auto note = [&](size_t i, double expected) {
    if (mismatch.count++ > 0) return;
    mismatch = {1, reportedAs + i, elementAt(operation_.type, elements + i * type_.bytes), expected};
  };
  if (tensor_ && source == kReduced)
    return withType(operation_.type, [&]<class T>(T) { compareTensorSums<T>(first, count, elements, note); });
  if (operation_.rounds() && source == kReduced) {
    for (size_t i = 0; i < count; ++i) {
      const auto [value, tolerance] = expectedOf(source, first + i);
      const bool isClose =
          std::abs(elementAt(operation_.type, elements + i * type_.bytes) - value) <= tolerance;
      if (!isClose) note(i, value);
    }
    return;
  }
  std::array<char, kBatch * sizeof(double)> expected;
  for (size_t done = 0; done < count; done += kBatch) {
    const size_t batch = std::min(kBatch, count - done);
    write(source, first + done, batch, expected.data());
    if (std::memcmp(expected.data(), elements + done * type_.bytes, batch * type_.bytes) == 0) continue;
    for (size_t i = 0; i < batch; ++i) {
      const char* right = &expected[i * type_.bytes];
      if (std::memcmp(right, elements + (done + i) * type_.bytes, type_.bytes) == 0) continue;
      note(done + i, elementAt(operation_.type, right));
    }
  }
}

bool Values::isPlainFloatSum() const {
  return operation_.type == Type::kFloat && operation_.reduction == Reduction::kSum && !operation_.rounds();
}

// What is timed must be quick to check, so these are linear in the rank and their sum costs no loop.
void Values::writePlainFloats(int source, size_t first, size_t count, char* elements) const {
  const int bases = source == kReduced ? ranks_ : 1;
  const int slopes = source == kReduced ? ranks_ * (ranks_ + 1) / 2 : source + 1;
  const uint32_t start = static_cast<uint32_t>(first) + salt_;
  for (size_t i = 0; i < count; ++i) {
    uint32_t hash = (start + static_cast<uint32_t>(i)) * 0x9e3779b1U;
    hash ^= hash >> 15;
    const auto base = static_cast<int>(hash & 0xffff);
    const auto slope = static_cast<int>(hash >> 22) + 1;
    const auto value = static_cast<float>(bases * base + slopes * slope);
    std::memcpy(elements + i * sizeof value, &value, sizeof value);
  }
}

// Each rank has the difference of two random words, and these cancel in the sum but for the first and last.
void Values::writeRandomBytes(int source, size_t first, size_t count, char* elements) const {
  const int from = source == kReduced ? 0 : source;
  const int to = source == kReduced ? ranks_ : source + 1;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t position = (uint64_t{salt_} << 32 ^ (first + i)) * (kMaxRanks + 1);
    const auto value = static_cast<uint32_t>(scramble(position + to) - scramble(position + from));
    std::memcpy(elements + i * sizeof value, &value, sizeof value);
  }
}

// Where a rank starts in the file. In training, what is added up comes from one layer and is of one scale, so
// the slices of a reduction lie close together.
size_t Values::sliceOf(int rank) const {
  constexpr size_t kClose = 4099;  // A prime, so that the rows of a matrix do not line up.
  const size_t values = tensor_->bytes() / type_.bytes;
  const size_t apart = values / ranks_;
  return scramble(salt_) % values +
         rank * (traitsOf(operation_.collective).reduces ? std::min(apart, kClose) : apart);
}

template <class T, class Note>
void Values::compareTensorSums(size_t first, size_t count, const char* elements, const Note& note) const {
  const double error = slack();
  const double largest = largestOf(operation_.type);
  std::array<T, kBatch> values;
  for (size_t done = 0; done < count; done += kBatch) {
    const size_t batch = std::min(kBatch, count - done);
    std::array<double, kBatch> sums{}, magnitudes{};
    for (int rank = 0; rank < ranks_; ++rank) {
      write(rank, first + done, batch, reinterpret_cast<char*>(values.data()));
      for (size_t i = 0; i < batch; ++i) {
        const auto input = static_cast<double>(values[i]);
        sums[i] += input;
        magnitudes[i] += std::abs(input);
      }
    }
    std::memcpy(values.data(), elements + done * sizeof(T), batch * sizeof(T));
    for (size_t i = 0; i < batch; ++i) {
      const auto found = static_cast<double>(values[i]);
      const bool isClose = std::isfinite(sums[i]) && std::abs(found - sums[i]) <= error * magnitudes[i];
      const bool staysFinite = magnitudes[i] * (1 + error) <= largest;  // In any order.
      if (std::isfinite(found) ? !isClose : staysFinite) note(done + i, sums[i]);
    }
  }
}

// Each step may round by half a unit in the last place, in the check too.
double Values::slack() const {
  return 2 * (ranks_ - 1) / static_cast<double>(uint64_t{1} << std::min(type_.digits, 63));
}

// Unless random, whole numbers so small that their reduction is exact in any order.
double Values::inputOf(int rank, size_t index) const {
  const uint64_t position = uint64_t{salt_} << 32 ^ index;
  const uint64_t bits = scramble(position * kMaxRanks + rank);
  if (operation_.rounds()) return randomInput(bits);

  const uint64_t exact = uint64_t{1} << std::min(type_.digits, traitsOf(Type::kDouble).digits);
  uint64_t magnitude = (bits >> 1) & (exact - 1);
  if (operation_.reduction == Reduction::kSum) magnitude /= std::bit_ceil<unsigned>(ranks_);
  if (operation_.reduction == Reduction::kProduct) {
    const bool contributes = (scramble(position) % ranks_ + rank) % ranks_ < 2;
    magnitude = contributes ? 2 + magnitude % 10 : 1;
  }
  const auto whole = static_cast<int64_t>(magnitude);
  return static_cast<double>(type_.isSigned && (bits & 1) != 0 ? -whole : whole);
}

// Every digit is in use. Factors stay near 1, so that their product is neither too large nor too small.
double Values::randomInput(uint64_t bits) const {
  const auto digits =
      static_cast<double>(bits >> (64 - type_.digits + 1) | uint64_t{1} << (type_.digits - 1));
  double magnitude = std::ldexp(digits, 1 - type_.digits);
  if (operation_.reduction != Reduction::kProduct) {
    magnitude /= 1 << (bits >> 1 & 3);
  } else if (magnitude >= 1.5) {
    magnitude /= 2;
  }
  return (bits & 1) != 0 ? -magnitude : magnitude;
}

Values::Expected Values::expectedOf(int source, size_t index) const {
  if (source != kReduced) return {inputOf(source, index)};
  double result = inputOf(0, index);
  double magnitudes = std::abs(result);
  for (int rank = 1; rank < ranks_; ++rank) {
    const double input = inputOf(rank, index);
    magnitudes += std::abs(input);
    switch (operation_.reduction) {
      case Reduction::kSum:
        result += input;
        break;
      case Reduction::kProduct:
        result *= input;
        break;
      case Reduction::kMax:
        result = std::max(result, input);
        break;
      case Reduction::kMin:
        result = std::min(result, input);
        break;
    }
  }
  if (operation_.reduction == Reduction::kSum) return {result, slack() * magnitudes};
  return {result, operation_.reduction == Reduction::kProduct ? slack() * std::abs(result) : 0};
}

}  // namespace braid::tools::rig
