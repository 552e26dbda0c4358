// A googletest program with each way in which a run can look better or worse than it was.

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

static bool first_attempt() { return std::string(getenv("GFXFARM_ATTEMPT")) == "1"; }

TEST(Plain, Passes) {}
TEST(Plain, Fails) { EXPECT_EQ(2 + 2, 5); }
TEST(Plain, Skips) { GTEST_SKIP() << "not on this card"; }
TEST(Plain, DISABLED_Old) {}
TEST(Plain, LeavesItsLineOpen) { printf("50%%"); }

TEST(Dying, ExitsWithZero) { exit(0); }
TEST(Dying, CrashesOnce) { if (first_attempt()) abort(); }
TEST(Dying, HangsOnce) { if (first_attempt()) sleep(600); }
TEST(Dying, ComesAfter) {}

TEST(AbortDeathTest, Dies) { EXPECT_DEATH(abort(), ""); }

struct BadSetUp : testing::Test {
  static void SetUpTestSuite() { FAIL() << "no handle"; }
};
TEST_F(BadSetUp, LooksSkipped) {}

template <class T> struct Typed : testing::Test {};
using Types = testing::Types<float, int>;
TYPED_TEST_SUITE(Typed, Types);
TYPED_TEST(Typed, Passes) {}

struct Sized : testing::TestWithParam<int> {};
TEST_P(Sized, IsEven) { EXPECT_EQ(GetParam() % 2, 0); }
INSTANTIATE_TEST_SUITE_P(Smoke, Sized, testing::Values(2, 3));

// A victim fails only in a process in which a polluter has run. There are enough of both that
// some share a shard, however the cases are dealt out.
static bool polluted = false;
struct Polluter : testing::TestWithParam<int> {};
TEST_P(Polluter, Runs) { polluted = true; }
INSTANTIATE_TEST_SUITE_P(Order, Polluter, testing::Range(0, 64));
struct Victim : testing::TestWithParam<int> {};
TEST_P(Victim, Runs) { EXPECT_FALSE(polluted); }
INSTANTIATE_TEST_SUITE_P(Order, Victim, testing::Range(0, 4));

// The tear-down fails in the same process as a later case's crash.
struct BadTearDown : testing::TestWithParam<int> {
  static void TearDownTestSuite() { FAIL() << "a leaked handle"; }
};
TEST_P(BadTearDown, Passes) {}
INSTANTIATE_TEST_SUITE_P(Leak, BadTearDown, testing::Range(0, 64));
struct Later : testing::TestWithParam<int> {};
TEST_P(Later, CrashesOnce) { if (first_attempt()) abort(); }
INSTANTIATE_TEST_SUITE_P(Leak, Later, testing::Range(0, 64));

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
