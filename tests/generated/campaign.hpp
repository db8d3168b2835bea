// Examines the programs of many seeds. That happens in child processes, since a miscompiled kernel may crash or hang.
#pragma once

#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <smelt/codegen/llvm.hpp>

#include "generated/examination.hpp"
#include "generated/shrink.hpp"

namespace generated {

class Campaign {
 public:
  Campaign() {
    void* const memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    shared_ = new (memory) Shared;
    sm::codegen::has_llvm();  // so that no child need open it
  }
  Campaign(const Campaign&) = delete;
  Campaign& operator=(const Campaign&) = delete;
  ~Campaign() { munmap(shared_, sizeof(Shared)); }

  const Progress& progress() const { return shared_->progress; }

  /// Tells `report` of each failure, once it is shrunk, and gives up after a few.
  void run(const std::vector<int>& seeds, sm::core::FunctionRef<void(const std::string&)> report) {
    std::size_t& next = shared_->next;
    next = 0;
    for (int failures_left = 5; next < seeds.size() && failures_left > 0; --failures_left) {
      const std::string complaint = in_child([&]() -> Verdict {
        for (; next < seeds.size(); ++next) {
          limit_time();
          shared_->progress.seed = seeds[next];
          if (const Verdict verdict = Examination(recipe_of(seeds[next]), shared_->progress).run(); !verdict)
            return verdict;
        }
        return {};
      });
      if (!complaint.empty()) report(shrunk(seeds[next++], complaint));
    }
  }

 private:
  struct Shared {
    Progress progress = {};
    Progress attempt = {};  // of the shrinker
    Progress complaint = {};
    std::size_t next = 0;
  };

  static void limit_time() {
    const itimerval processor_time{.it_interval = {}, .it_value = {.tv_sec = 200, .tv_usec = 0}};
    setitimer(ITIMER_PROF, &processor_time, nullptr);
    alarm(3600);  // for a deadlock, which takes none
  }

  /// What went wrong, if anything did.
  std::string in_child(sm::core::FunctionRef<Verdict()> work) const {
    const pid_t child = fork();
    if (child == 0) {
      for (const int signal : {SIGSEGV, SIGABRT, SIGILL, SIGFPE, SIGTERM, SIGINT}) std::signal(signal, SIG_DFL);
      try {
        limit_time();
        shared_->complaint.describe(work().complaint);
      } catch (const std::exception& error) {
        shared_->complaint.describe(error.what());
      }
      _exit(0);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child) throw std::runtime_error("cannot run a child process");
    if (WIFSIGNALED(status)) return strsignal(WTERMSIG(status));
    return WEXITSTATUS(status) == 0 ? shared_->complaint.description : "a sanitizer ended the process";
  }

  std::string shrunk(int seed, std::string complaint) const {
    const Way way = shared_->progress.way;
    std::string description = shared_->progress.description;
    const auto fails = [&](const Recipe& recipe) {
      const std::string found = in_child([&] { return Examination(recipe, shared_->attempt, way).run(); });
      if (found.empty()) return false;
      complaint = found;
      description = shared_->attempt.description;
      return true;
    };
    Generator generator(sm::Device::cpu(), false);
    try {
      generator.follow(Shrinker(recipe_of(seed), fails).run());
    } catch (const sm::InternalError& error) {
      description = fmt::format("the last line: {}", error.what());
    }
    return fmt::format("seed {}: {}\nfor {}\n\n{}", seed, complaint, description, generator.program.source());
  }

  Shared* shared_;
};

}  // namespace generated
