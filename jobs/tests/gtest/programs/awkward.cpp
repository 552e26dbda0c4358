// Each way in which a googletest program can mislead whoever reads its output.

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

static bool trouble(const std::string& kind) { return getenv("TROUBLE") && kind == getenv("TROUBLE"); }

TEST(Plain, Passes) {}
TEST(Plain, Fails) { EXPECT_EQ(2 + 2, 5); }
TEST(Plain, Throws) { throw std::runtime_error("no luck"); }
TEST(Plain, Skips) { GTEST_SKIP() << "needs two GPUs"; }
TEST(Plain, DISABLED_Old) {}
TEST(Plain, PrintsMarkers) { printf("[ RUN      ] Plain.Last\n[  FAILED  ] Plain.Last (0 ms)\n50%%"); }
TEST(Plain, Exits) { exit(0); }
TEST(Plain, Aborts) { abort(); }
TEST(Plain, Last) {}
TEST(AbortDeathTest, Dies) { EXPECT_DEATH(abort(), ""); }

TEST(Twin, Name) {}
namespace other {
TEST(Twin, Name) { FAIL(); }
}  // namespace other

struct BadSetUp : testing::Test {
  static void SetUpTestSuite() { FAIL() << "no handle"; }
};
TEST_F(BadSetUp, LooksSkipped) {}

struct CrashingSetUp : testing::Test {
  static void SetUpTestSuite() { abort(); }
};
TEST_F(CrashingSetUp, NeverStarts) {}

struct Fixture : testing::Test {
  static void TearDownTestSuite() { EXPECT_FALSE(trouble("tear-down")); }
};
TEST_F(Fixture, Passes) {}

struct OddNames {
  template <typename T>
  static std::string GetName(int index) { return index ? "ck::half-t *" : "unsigned int"; }
};
template <typename T>
struct Typed : testing::Test {};
using Types = testing::Types<unsigned, short*>;
TYPED_TEST_SUITE(Typed, Types, OddNames);
TYPED_TEST(Typed, Passes) {}

struct Ratio : testing::TestWithParam<double> {};
TEST_P(Ratio, IsSmall) { EXPECT_LT(GetParam(), 1); }
INSTANTIATE_TEST_SUITE_P(Smoke, Ratio, testing::Values(0.5, 1.5));

struct World : testing::Environment {
  void SetUp() override { ASSERT_FALSE(trouble("set-up")); }
};

int main(int argc, char** argv) {
  puts("Found 1 device.\n  gfx1100\nLoading...\n  kernels");
  testing::InitGoogleTest(&argc, argv);
  testing::AddGlobalTestEnvironment(new World);
  if (trouble("filter")) testing::GTEST_FLAG(filter) = "Fixture.*:Plain.Passes";
  int status = RUN_ALL_TESTS();
  if (trouble("exit") && !testing::GTEST_FLAG(list_tests)) abort();
  return status;
}
