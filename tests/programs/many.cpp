// A googletest program with as many cases as the environment asks for.
//
//   CASES     how many, in suites of 100
//   LEDGER    a file to which each case adds its number as it starts
//   CRASH     numbers of cases that crash on their first attempt, as in ",7,19,"
//   HANG      the same for hangs
//   WRONG     the same for failed assertions
//   BROKEN    numbers of cases that always fail
//   FICKLE    numbers of cases that fail at first, and again on their fourth run in one process
//   STARTS    a file to which each start adds its arguments, and then takes 1.5 s
//   TIMES     a file with the milliseconds that each case sleeps
//   SLOW      the agent on which those take three times as long

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <vector>

static std::string setting(const char* name) { return getenv(name) ? getenv(name) : ""; }

static const std::string crash = setting("CRASH"), hang = setting("HANG");
static const std::string wrong = setting("WRONG"), broken = setting("BROKEN"), fickle = setting("FICKLE");
static const bool faults = setting("GFXFARM_ATTEMPT") == "1" && !(crash + hang).empty();
static const bool slow = getenv("SLOW") && setting("SLOW") == setting("GFXFARM_AGENT");
static const int ledger = open(setting("LEDGER").c_str(), O_WRONLY | O_APPEND | O_CREAT, 0644);
static std::vector<int> times;

struct Case : testing::Test {
  int number;
  explicit Case(int number) : number(number) {}

  void TestBody() override {
    if (ledger >= 0) dprintf(ledger, "%d\n", number);
    if (!times.empty()) usleep(times.at(number) * (slow ? 3000 : 1000));
    if (!faults && wrong.empty() && broken.empty() && fickle.empty()) return;
    std::string mark = "," + std::to_string(number) + ",";
    auto has = [&](const std::string& numbers) { return numbers.find(mark) != std::string::npos; };
    static std::map<int, int> runs;
    EXPECT_FALSE(has(broken) || (has(fickle) && ++runs[number] == 4));
    EXPECT_FALSE(setting("GFXFARM_ATTEMPT") == "1" && (has(wrong) || has(fickle)));
    if (!faults) return;
    if (has(crash)) abort();
    if (has(hang)) sleep(600);
  }
};

int main(int argc, char** argv) {
  if (getenv("STARTS")) {
    std::ofstream(setting("STARTS"), std::ios::app) << argv[argc - 1] << "\n";
    usleep(1500000);
  }
  std::ifstream file(setting("TIMES"));
  times.assign(std::istream_iterator<int>(file), {});
  for (int number = 0, count = std::stoi(setting("CASES")); number < count; number++) {
    std::string suite = "Suite" + std::to_string(number / 100), name = "Case" + std::to_string(number);
    testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [=] { return new Case(number); });
  }
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
