// A comparison in words, as CSV, as JSON and as a page.
#pragma once

#include "tools/ab/comparison.h"

namespace braid::ab {

std::string textOf(const Experiment& experiment, const Comparison& comparison);
std::string csvOf(const Experiment& experiment, const Comparison& comparison);
std::string jsonOf(const Experiment& experiment, const Comparison& comparison);
std::string pageOf(const Experiment& experiment, const Comparison& comparison);

// Every page has it near its start.
constexpr std::string_view kPageMark = R"(<meta name="generator" content="braid ab">)";

// "faster", "slower", "no difference" or "too few runs"; for a whole arm also "mixed".
std::string_view verdictOf(const Ratio& ratio);
std::string_view verdictOf(const Comparison& comparison, size_t arm);

// Such as "'tree' against 'default': faster at 3 of 8 sizes (0.61 of the time at 4 KiB)".
std::string conclusionOf(const Experiment& experiment, const Comparison& comparison, size_t arm);
std::string methodOf(const Experiment& experiment, const Comparison& comparison);
std::string intervalText(const Ratio& ratio);
std::string timeText(double microseconds);
std::string figureText(double figure);

}  // namespace braid::ab
