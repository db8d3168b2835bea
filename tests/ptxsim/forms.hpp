// For tests that check what instructions compute. They leave a record for coverage_test.cpp.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <list>
#include <set>
#include <sstream>
#include <utility>

#include "harness.hpp"
#include "report_api.hpp"

namespace ptxsim::test {

inline std::string read_text(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) FAIL("cannot read " << path);
  return (std::ostringstream() << file.rdbuf()).str();
}

/// The forms in one of the simulator's reports, which lists only what some warp executed.
inline std::set<std::string> executed_forms(const char* report) {
  std::set<std::string> forms;
  for (const char* line = report; (line = std::strstr(line + 1, R"("form")")) != nullptr;) {
    std::array<char, 128> form{};
    if (std::sscanf(line, R"("form": "%127[^"])", form.data()) == 1) forms.emplace(form.data());
  }
  return forms;
}

/// Appends the forms that run while it lives to the file that SMELT_TEST_FORMS names. That counts them as proven, so
/// the test must compare the results with values from outside the simulator.
class FormRecorder {
 public:
  FormRecorder() { ptxsimTakeReport(); }
  FormRecorder(const FormRecorder&) = delete;
  FormRecorder& operator=(const FormRecorder&) = delete;
  ~FormRecorder() {
    static std::set<std::string> recorded;
    const char* path = std::getenv("SMELT_TEST_FORMS");
    if (path == nullptr) return;
    for (const std::string& form : executed_forms(ptxsimTakeReport())) {
      if (!recorded.insert(form).second) continue;
      std::filesystem::create_directories(std::filesystem::path(path).parent_path());
      std::ofstream(path, std::ios::app) << form + '\n';
    }
  }
};

using Shape = std::array<unsigned, 2>;

/// A whole module, whose launches must succeed and are recorded.
class CheckedModule {
 public:
  explicit CheckedModule(const std::string& text) { require_success(cuModuleLoadData(&module_, text.c_str())); }
  ~CheckedModule() { cuModuleUnload(module_); }

  /// A vector is passed as a pointer to a copy on the device, and is copied back. Anything else is passed by value.
  template <class... Arguments>
  void launch(const char* name, Shape grid, Shape block, unsigned shared_bytes, Arguments&&... arguments) {
    const FormRecorder recorder;
    CUfunction kernel = nullptr;
    require_success(cuModuleGetFunction(&kernel, module_, name));
    require_success(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes));
    std::array<void*, sizeof...(Arguments)> parameters{pass(arguments)...};
    require_success(cuLaunchKernel(kernel, grid[0], grid[1], 1, block[0], block[1], 1, shared_bytes, nullptr,
                                   parameters.data(), nullptr));
    for (const Copy& copy : std::exchange(copies_, {})) {
      require_success(cuMemcpyDtoH_v2(copy.host, copy.device, copy.bytes));
      require_success(cuMemFree_v2(copy.device));
    }
  }

 private:
  struct Copy {
    void* host;
    std::size_t bytes;
    CUdeviceptr device = 0;
  };

  template <class T>
  void* pass(std::vector<T>& values) {
    Copy& copy = copies_.emplace_back(Copy{values.data(), values.size() * sizeof(T)});
    require_success(cuMemAlloc_v2(&copy.device, copy.bytes));
    require_success(cuMemcpyHtoD_v2(copy.device, copy.host, copy.bytes));
    return &copy.device;
  }
  void* pass(auto& value) { return &value; }

  ScopedContext context_;
  CUmodule module_ = nullptr;
  std::list<Copy> copies_;
};

}  // namespace ptxsim::test
