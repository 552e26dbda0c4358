// A googletest program that goes wrong in the way that NIGHT names. It has CASES cases, and keeps
// what it must remember in the folder LAB. The lab's agents have names that begin with "lab".

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <string>

static std::string setting(const char* name) { return getenv(name) ? getenv(name) : ""; }

static const std::string night = setting("NIGHT"), lab = setting("LAB"), agent = setting("GFXFARM_AGENT");
static const bool is_volunteer = agent.rfind("lab", 0) != 0;
static bool is_spoiled = false;

static bool exists(const std::string& name) { return access((lab + "/" + name).c_str(), F_OK) == 0; }

static bool is_first_time(int number) {
  return open((lab + "/ran." + std::to_string(number)).c_str(), O_CREAT | O_EXCL, 0644) >= 0;
}

static void gpu_fault() {
  fprintf(stderr, "HIP error: unspecified launch failure\n");
  abort();
}

static void run(int number) {
  if (night == "failing-spoiler" || night == "caught-crash") {
    is_spoiled |= number == 2;
    if (is_spoiled && night == "caught-crash") FAIL() << "SEH exception with code 0xc0000005 thrown in the test body.";
    EXPECT_FALSE(is_spoiled);
  } else if (night == "passing-spoiler") {
    EXPECT_FALSE(is_spoiled);
    is_spoiled |= number == 0;
  } else if (night == "one-offs") {
    if (number % 2000 == 0 && is_first_time(number)) gpu_fault();
  } else if (night == "one-offs-and-a-defect") {
    if (number == 777 || (number % 3334 == 0 && is_first_time(number))) gpu_fault();
  } else if (night == "slow-cases") {
    // Long enough to be worth a shard for each device, however slowly a busy machine starts one.
    usleep(number % 10 == 0 && exists("slow") ? 21000000 : 100000);
  } else if (night == "liar") {
    usleep(10000);
    if (number % 50 == 7 && !is_volunteer) gpu_fault();
  } else if (night == "bad-owner") {
    usleep(10000);
    EXPECT_FALSE(number % 10 == 3 && is_volunteer);
  } else if (night == "broken-owner") {
    usleep(10000);
    if (!is_volunteer) return;
    std::ofstream(lab + "/desktops.sick");
    gpu_fault();
  } else if (night == "other-listing") {
    EXPECT_NE(number, 300);
  } else if (night == "slow-volunteer") {
    if (is_volunteer) std::ofstream(lab + "/ledger", std::ios::app) << "volunteer\n";
    usleep(is_volunteer ? 20000000 : 30000);
  } else if (night == "one-host") {
    if (number == 5 && agent == "lab1") abort();
  } else if (night == "new-driver") {
    EXPECT_FALSE(number % 10 == 0 && exists("upgraded")) << "the driver is new";
    EXPECT_FALSE(number == 55 && !setting("REGRESSED").empty()) << "the build is wrong";
  }
}

struct Case : testing::Test {
  int number;
  explicit Case(int number) : number(number) {}
  void TestBody() override { run(number); }
};

int main(int argc, char** argv) {
  int count = std::stoi(setting("CASES")) * (night == "other-listing" && agent == "lab2" ? 2 : 1);
  std::string seed = night == "random-listing" ? "_" + std::to_string(getpid()) : "";
  for (int number = 0; number < count; number++) {
    std::string suite = "Suite" + std::to_string(number / 100), name = "Case" + std::to_string(number) + seed;
    testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [=] { return new Case(number); });
  }
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
