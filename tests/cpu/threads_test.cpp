#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <ctime>
#include <fstream>
#include <functional>
#include <stdexcept>
#include <thread>

#include "base/thread_pool.h"
#include "cpu/schedule.h"
#include "support/random.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

TEST(ThreadPool, VisitsEachIndexOnce) {
  ThreadPool pool(5);
  for (int count = 0; count < 300; ++count) {
    std::vector<std::atomic<int>> visits(count);
    pool.run(count, [&](int64_t index, int thread) { visits[index] += thread < pool.size() ? 1 : 2; });
    for (const std::atomic<int>& times : visits) ASSERT_EQ(times, 1);
  }
}

TEST(ThreadPool, PassesAnExceptionOnAndStaysUsable) {
  ThreadPool pool(3);
  const auto fail_late = [](int64_t index, int /*thread*/) {
    if (index == 90) throw std::range_error("late");
  };
  EXPECT_THROW(pool.run(100, fail_late), std::range_error);
  std::atomic<int> calls = 0;
  pool.run(100, [&](int64_t /*index*/, int /*thread*/) { ++calls; });
  EXPECT_EQ(calls, 100);
}

TEST(ThreadPool, SleepsWhenIdle) {
  ThreadPool pool(3);
  pool.run(100, [](int64_t /*index*/, int /*thread*/) {});
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 20);
}

class CallingLayer final : public cpu::ParallelLayer {
 public:
  CallingLayer(int64_t tasks, std::function<void()> call) : tasks_(tasks), call_(std::move(call)) {}

  std::string tactic() const override { return "call"; }
  int64_t task_count() const override { return tasks_; }
  void run_task(cpu::Bases /*bases*/, int64_t /*task*/, cpu::Worker& /*worker*/) const override { call_(); }

 private:
  int64_t tasks_;
  std::function<void()> call_;
};

/// Shares its tasks out by itself.
class LoneLayer final : public cpu::Layer {
 public:
  explicit LoneLayer(cpu::LayerPtr inner) : inner_(std::move(inner)) {}

  std::string tactic() const override { return "lone"; }
  void run(const cpu::Workspace& workspace) const override { inner_->run(workspace); }

 private:
  cpu::LayerPtr inner_;
};

struct Scheduled {
  ThreadPool pool{4};
  std::vector<cpu::Worker> workers = std::vector<cpu::Worker>(4);
  cpu::Scheduler scheduler;

  cpu::LayerFault run(const std::vector<cpu::LayerPtr>& layers, const std::vector<std::vector<int>>& follows) {
    return scheduler.run(cpu::make_jobs(layers, follows), layers, {{}, pool, workers});
  }
};

TEST(Scheduler, RunsEachTaskOnceAndAfterThoseThatItFollows) {
  Scheduled scheduled;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    test::Random random(seed);
    const auto count = static_cast<int>(random.integer(1, 60));
    std::vector<std::atomic<int64_t>> left(count);
    std::vector<std::vector<int>> follows(count);
    std::vector<cpu::LayerPtr> layers;
    for (int i = 0; i < count; ++i) {
      for (int link = 0; link < 2 && i > 0; ++link) follows[i].push_back(static_cast<int>(random.integer(0, i - 1)));
      left[i] = random.chance(0.4) ? 1 : random.integer(2, 30);
      layers.push_back(std::make_shared<CallingLayer>(left[i], [&, i] {
        for (const int earlier : follows[i]) EXPECT_EQ(left[earlier], 0);
        --left[i];
      }));
      if (random.chance(0.05)) layers.back() = std::make_shared<LoneLayer>(layers.back());
    }
    EXPECT_FALSE(scheduled.run(layers, follows).error);
    for (const std::atomic<int64_t>& tasks : left) ASSERT_EQ(tasks, 0);
  }
}

TEST(Scheduler, RunsABranchWhileAnotherIsHeldUp) {
  std::atomic<bool> has_run = false;
  const auto wait = [&] { has_run.wait(false); };
  const auto release = [&] {
    has_run = true;
    has_run.notify_all();
  };
  EXPECT_FALSE(Scheduled()
                   .run({std::make_shared<CallingLayer>(2, wait), std::make_shared<CallingLayer>(2, [] {}),
                         std::make_shared<CallingLayer>(2, release)},
                        {{}, {0}, {}})
                   .error);
}

TEST(Scheduler, NamesTheLayerThatThrewAndStaysUsable) {
  Scheduled scheduled;
  std::atomic<int> calls = 0;
  const auto counting = std::make_shared<CallingLayer>(9, [&] { ++calls; });
  const auto throwing = std::make_shared<CallingLayer>(9, [] { throw std::range_error("late"); });
  const cpu::LayerFault fault = scheduled.run({counting, throwing, counting}, {{}, {0}, {1}});
  EXPECT_EQ(fault.layer, 1);
  EXPECT_THROW(std::rethrow_exception(fault.error), std::range_error);
  EXPECT_EQ(calls, 9);
  EXPECT_FALSE(scheduled.run({counting}, {{}}).error);
  EXPECT_EQ(calls, 18);
}

TEST(ThreadCount, FollowsTheTightestControlGroup) {
  const fs::path root = fs::temp_directory_path() / ("kiln-cgroup-" + std::to_string(getpid()));
  const auto write = [&](const char* path, const char* text) {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  write("proc/self/cgroup", "0::/pod/app\n");
  write("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_core_limit(root), std::nullopt);
  write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(cgroup_core_limit(root), 3);

  write("proc/self/cgroup", "4:cpuset:/other\n3:cpu,cpuacct:/old\n");
  write("sys/fs/cgroup/cpu/old/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/cpu/old/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_core_limit(root), 1);
  fs::remove_all(root);
}

}  // namespace
}  // namespace kiln
