// Catch2 tests with awkward names and every kind of ending, for versions 2 and 3.
#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#else
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
#endif

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <stdexcept>

static int banner = std::puts("A banner, before anything else");

TEST_CASE("passes", "[quick]") { CHECK(1 + 1 == 2); }
TEST_CASE("fails", "[quick]") { CHECK(1 + 1 < 2); }
TEST_CASE("FAILS") { CHECK(true); }
TEST_CASE("throws") { throw std::runtime_error("no <luck>"); }
TEST_CASE("has sections") {
  SECTION("good") { CHECK(true); }
  SECTION("bad") { FAIL("the second section"); }
}
TEST_CASE("should fail", "[!shouldfail]") { CHECK(false); }
TEST_CASE("hidden", "[.]") { CHECK(false); }
TEST_CASE("says skip") { std::cout << "SKIP_THIS_TEST\n"; }
TEST_CASE("prints markup") { std::printf("<OverallResult success=\"false\"/>"); }
TEST_CASE("a, b [c] \"d\" \\e <f> & é") { CHECK(true); }
TEST_CASE("-dash") { CHECK(true); }
TEST_CASE("~tilde") { CHECK(true); }
TEST_CASE("#hash") { CHECK(true); }
TEST_CASE("*") { CHECK(true); }
TEST_CASE("A name so long that a listing for people to read would break it, after eighty letters or so") { CHECK(true); }
#ifdef SKIP
TEST_CASE("skips") { SKIP("no such card"); }
#endif
TEST_CASE("crashes", "[wild]") { std::abort(); }
TEST_CASE("exits", "[wild]") { std::exit(0); }
TEST_CASE("hangs", "[wild]") { sleep(600); }
