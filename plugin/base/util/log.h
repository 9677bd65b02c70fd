#pragma once

#include <string>

namespace braid::log {

enum class Level { kAlert, kWarning, kStartUp, kDetail };
using Sink = void (*)(Level level, const char* file, int line, const char* text);

// Lines go nowhere until a sink is set.
void setSink(Sink sink);

// A warning that an operator must see even with NCCL_DEBUG unset: the job goes on, but not as it should.
void alert(const std::string& text, const char* file = __builtin_FILE(), int line = __builtin_LINE());
void warn(const std::string& text, const char* file = __builtin_FILE(), int line = __builtin_LINE());
void startUp(const std::string& text, const char* file = __builtin_FILE(), int line = __builtin_LINE());
void detail(const std::string& text, const char* file = __builtin_FILE(), int line = __builtin_LINE());

}  // namespace braid::log
