#pragma once

#include "tests/support/catch.h"
#include "tests/support/child.h"

#define BRAID_PASTE_NOW(left, right) left##right
#define BRAID_PASTE(left, right) BRAID_PASTE_NOW(left, right)

// A test case whose body runs in a child process and uses EXPECT.
#define ISOLATED_TEST(name, tags)                                                                \
  static void BRAID_PASTE(isolatedBody, __LINE__)();                                             \
  TEST_CASE(name, tags) {                                                                        \
    const std::string failure = ::braid::test::runIsolated(BRAID_PASTE(isolatedBody, __LINE__)); \
    INFO(failure);                                                                               \
    REQUIRE(failure.empty());                                                                    \
  }                                                                                              \
  static void BRAID_PASTE(isolatedBody, __LINE__)()
