// A program with its tensors on a device, to be run many times and examined after each.
#pragma once

#include <smelt/backend/devices.hpp>
#include <smelt/core/host_elements.hpp>
#include <smelt/runtime/plan/executable.hpp>

#include "generated/generator.hpp"
#include "generated/oracle.hpp"

namespace generated {

class Specimen {
 public:
  Specimen(const Recipe& recipe, sm::Device device, sm::backend::Guard side)
      : side_(side), program_((sm::backend::set_guard(side), program_of(recipe, device))), recorded_(program_) {
    for (const View& storage : program_.storages) before_.push_back(bytes_of(storage));
  }

  Recorded& recorded() { return recorded_; }

  /// As a user would, through the caches of plans.
  Verdict evaluate(Oracle& oracle) {
    sm::backend::set_guard(side_);
    std::vector<sm::Assignment<float, Term>> assignments;
    assignments.reserve(program_.outputs.size());
    for (const auto& [value, destination] : program_.outputs) assignments.push_back(sm::assign(destination, value));
    sm::eval(assignments);
    return examine(oracle, {});
  }

  Verdict run(const sm::target::Target& target, const sm::fuse::LoopedProgram& fused,
              const sm::core::Vector<sm::schedule::Lowered>& kernels, Oracle& oracle, Shortcuts shortcuts) {
    sm::backend::set_guard(side_);
    const sm::runtime::Arguments arguments = recorded_.arguments();
    std::vector<std::byte*> addresses(arguments.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) addresses[i] = arguments[i]->data;
    auto commands = sm::runtime::make_commands(kernels, fused.loops, {}, static_cast<int>(addresses.size()),
                                               sm::runtime::target_of(program_.device));
    sm::runtime::run(
        sm::runtime::Executable(program_.device, target, kernels, std::move(commands), addresses, arguments.inputs),
        arguments);
    return examine(oracle, shortcuts);
  }

  /// Whether what is finite in the first output, evaluated alone, stays so when all its parts are outputs too.
  Verdict stays_finite(Oracle& oracle) const {
    const Term& value = program_.outputs[0].value;
    if (!program_.is_float(value) || program_.terms.size() < 3) return {};
    std::vector<Term> all{value};
    all.insert(all.end(), program_.terms.begin(), program_.terms.end());
    const auto alone = elements_of(sm::eval(std::vector{value})[0]);
    const auto beside = elements_of(sm::eval(all)[0]);
    for (std::size_t i = 0; i < alone.size(); ++i) {
      if (std::isfinite(alone[i].real) && !std::isfinite(beside[i].real) && !oracle.is_unspecified(0, i))
        return {fmt::format("element {} of output 0 is {} alone, but {}", i, alone[i].real, beside[i].real)};
    }
    return oracle.judge(0, beside, {});
  }

 private:
  static sm::core::Vector<sm::core::Number> elements_of(const View& tensor) {
    const sm::core::ArrayHandle host = sm::core::copy_array(array_of(tensor), sm::Device::cpu());
    sm::core::Vector<sm::core::Number> elements(tensor.numel());
    for (std::int64_t i = 0; i < tensor.numel(); ++i) elements[i] = sm::core::element_of(*host, i);
    return elements;
  }

  /// The outputs must be right, and every other byte as it was. It leaves all as it was.
  Verdict examine(Oracle& oracle, Shortcuts shortcuts) const {
    sm::synchronize(program_.device);
    for (std::size_t which = 0; which < before_.size(); ++which) {
      const sm::core::Array& storage = array_of(program_.storages[which]);
      std::string after = bytes_of(program_.storages[which]);
      for (std::size_t output = 0; output < program_.outputs.size(); ++output) {
        const sm::core::Array& destination = array_of(program_.outputs[output].destination);
        if (destination.owner != storage.owner || destination.shape.numel() == 0) continue;
        if (const Verdict verdict = oracle.judge(output, take(destination, which, after), shortcuts); !verdict)
          return verdict;
        sm::core::memory_of(storage.device).upload(storage, before_[which].data(), after.size());
      }
      if (after != before_[which]) return {fmt::format("tensor {} has changed where no output lies", which)};
    }
    return {};
  }

  static std::string bytes_of(const View& storage) {
    std::string bytes(storage.numel() * size_of(array_of(storage).dtype), '\0');
    sm::core::read_elements(array_of(storage), bytes.data());
    return bytes;
  }

  /// Reads an output from the bytes of its storage, and puts the old ones back in its place.
  sm::core::Vector<sm::core::Number> take(const sm::core::Array& output, std::size_t storage,
                                          std::string& bytes) const {
    const std::int64_t size = size_of(output.dtype);
    Extents offsets{output.data - array_of(program_.storages[storage]).data};
    for (int axis = output.shape.rank() - 1; axis >= 0; --axis) {
      const std::size_t inner = offsets.size();
      offsets.resize(inner * output.shape[axis]);
      for (std::size_t i = inner; i < offsets.size(); ++i)
        offsets[i] = offsets[i - inner] + output.strides[axis] * size;
    }
    sm::core::Vector<sm::core::Number> numbers(offsets.size());
    sm::core::with_element_type(output.dtype, [&]<class T>(T) {
      for (std::size_t i = 0; i < offsets.size(); ++i) {
        // A bool that is neither 0 nor 1 must show.
        std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T> element{};
        std::memcpy(&element, bytes.data() + offsets[i], size);
        std::memcpy(bytes.data() + offsets[i], before_[storage].data() + offsets[i], size);
        if constexpr (sm::FloatElement<T>) {
          numbers[i].real = element;
        } else {
          numbers[i].integer = +element;
        }
      }
    });
    return numbers;
  }

  sm::backend::Guard side_;
  Program program_;
  Recorded recorded_;
  std::vector<std::string> before_;
};

}  // namespace generated
