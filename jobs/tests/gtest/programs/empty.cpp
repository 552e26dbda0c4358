// As many empty cases as CASES says, or 100. With -DROCBLAS it follows rocblas-test's habits: it
// prints banners, takes its filter from the command line alone and is silent unless asked.

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

static int cases() { return getenv("CASES") ? atoi(getenv("CASES")) : 100; }

struct Empty : testing::TestWithParam<int> {};
TEST_P(Empty, Case) {}
INSTANTIATE_TEST_SUITE_P(Many, Empty, testing::Range(0, cases()));

#ifdef ROCBLAS
struct gemm : testing::TestWithParam<int> {};
TEST_P(gemm, blas3) {
  if (GetParam() == 1) {
    puts("Skipped test due to limited GPU memory environment.");
    GTEST_SKIP();
  }
}
INSTANTIATE_TEST_SUITE_P(_, gemm, testing::Range(0, cases()), [](const auto& info) {
  // The order of the names says nothing about the order of the tests.
  return std::string(info.param % 10 ? "quick" : "stress") + "_gemm_f32_r_NN_" +
         std::to_string(info.param * 2654435761u) + "_1024_1024_1_0_2048_2048_2048";
});
#endif

int main(int argc, char** argv) {
  std::string filter = "-:*stress*";
  for (int i = 1; i < argc; i++) {
    if (std::string word = argv[i]; word.rfind("--gtest_filter=", 0) == 0) filter = word.substr(15);
  }
  testing::InitGoogleTest(&argc, argv);
#ifdef ROCBLAS
  puts("rocBLAS version: 5.1.0.\n\nQuery device success: there are 1 devices.\n  Device ID 0 : gfx90c");
  puts("info: parsing of test data may take a couple minutes before any test output appears...\n");
  testing::GTEST_FLAG(filter) = filter;
  const char* listener = getenv("GTEST_LISTENER");
  if (!listener || listener != std::string("PASS_LINE_IN_LOG")) {
    auto& listeners = testing::UnitTest::GetInstance()->listeners();
    delete listeners.Release(listeners.default_result_printer());
  }
  atexit([] { puts("[ SKIPPED  ] 1 tests.\n[ FAILED   ] 0 tests.\nrocBLAS version: 5.1.0."); });
#endif
  return RUN_ALL_TESTS();
}
