// The CPU quota, read from made-up /proc and /sys folders.
#include <smelt/backend/cpu/quota.hpp>

#include "support/scratch.hpp"

namespace {

class Machine {
 public:
  void write(const std::string& path, const std::string& line) const {
    std::filesystem::create_directories(std::filesystem::path(root_.folder() + path).parent_path());
    std::ofstream(root_.folder() + path) << line << '\n';
  }

  void limit_v1(const std::string& folder, const std::string& quota) const {
    write(folder + "/cpu.cfs_quota_us", quota);
    write(folder + "/cpu.cfs_period_us", "100000");
  }

  std::int64_t processors() const { return smelt::backend::cpu::Quota(root_.folder()).processors(); }

 private:
  ScratchFile root_;
};

}  // namespace

TEST_CASE_METHOD(Machine, "under cgroup v2, the least quota of the process' group and its ancestors counts") {
  write("/proc/self/mountinfo",
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 22 0:26 / /run/my\\040groups rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate");
  write("/proc/self/cgroup", "0::/work.slice/job:1/task");
  write("/run/my groups/work.slice/job:1/task/cpu.max", "max 100000");
  write("/run/my groups/other.slice/cpu.max", "100000 100000");
  CHECK(processors() == INT32_MAX);
  write("/run/my groups/work.slice/job:1/task/cpu.max", "550000 100000");
  CHECK(processors() == 6);
  write("/run/my groups/work.slice/cpu.max", "200000 50000");
  CHECK(processors() == 4);
  write("/run/my groups/cpu.max", "800000 100000");
  CHECK(processors() == 4);
  write("/run/my groups/cpu.max", "1000 100000");
  CHECK(processors() == 1);
}

TEST_CASE_METHOD(Machine, "under cgroup v1, the group is that of the cpu controller") {
  write("/proc/self/mountinfo",
        "31 22 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
        "32 22 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
        "33 22 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw");
  write("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/pod/box\n0::/other");
  limit_v1("/sys/fs/cgroup/cpu,cpuacct/other", "100000");
  limit_v1("/sys/fs/cgroup/cpu,cpuacct/pod/box", "-1");
  CHECK(processors() == INT32_MAX);
  limit_v1("/sys/fs/cgroup/cpu,cpuacct/pod", "250000");
  CHECK(processors() == 3);
  limit_v1("/sys/fs/cgroup/cpu,cpuacct/pod/box", "200000");
  CHECK(processors() == 2);
}

TEST_CASE_METHOD(Machine, "a container may see only its own part of the hierarchy") {
  write("/proc/self/mountinfo", "32 22 0:28 /docker/1f /sys/fs/cgroup/cpu ro master:9 - cgroup cgroup rw,cpu");
  limit_v1("/sys/fs/cgroup/cpu", "400000");
  limit_v1("/sys/fs/cgroup/cpu/inner", "200000");
  for (const auto& [group, expected] :
       {std::pair("/docker/1f", 4), {"/docker/1f/inner", 2}, {"/docker/1finner", 4}, {"/../inner", 4}}) {
    write("/proc/self/cgroup", std::string("4:cpu:") + group);
    CHECK(processors() == expected);
  }
}

TEST_CASE_METHOD(Machine, "without /proc, the quota is that at the usual mount") {
  CHECK(processors() == INT32_MAX);
  limit_v1("/sys/fs/cgroup/cpu", "500000");
  CHECK(processors() == 5);
  write("/sys/fs/cgroup/cpu.max", "300000 100000");
  CHECK(processors() == 3);
}
