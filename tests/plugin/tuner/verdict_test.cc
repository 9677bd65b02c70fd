// How braid tuner validate judges times.
#include "tools/tuner/verdict.h"

#include <cmath>

#include "tests/fixtures/support/catch.h"

namespace braid::tools {
namespace {

SizeTimes sizeWith(std::vector<double> stock, std::vector<double> ours, std::vector<double> forced) {
  return {1024, {"", std::move(stock)}, {"", std::move(ours)}, {{"", {999}}, {"", std::move(forced)}}};
}

TEST_CASE("the tuner misses its target by regret, or by one size that is slower beyond the noise") {
  const SizeTimes best = sizeWith({200}, {100}, {100});
  CHECK(judge({best, sizeWith({200}, {110}, {100})}).met());

  const Verdict regret = judge({best, sizeWith({200}, {121}, {100})});
  CHECK(std::abs(regret.oursOverBest - 1.1) < 1e-9);
  CHECK(std::abs(regret.stockOverBest - 2) < 1e-9);
  CHECK_FALSE(regret.met());

  CHECK_FALSE(judge({best, sizeWith({99, 100, 101}, {104, 105, 106}, {105})}).met());
  CHECK(judge({best, sizeWith({80, 100, 120}, {85, 105, 125}, {105})}).met());
  CHECK(judge({best, sizeWith({100, 100, 100}, {102, 102, 102}, {102})}).met());
}

}  // namespace
}  // namespace braid::tools
