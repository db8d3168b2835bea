#include <fmt/ranges.h>

#include <smelt/io/safetensors.hpp>

#include "support/devices.hpp"
#include "support/scratch.hpp"

namespace sm = smelt;

namespace {

std::string safetensors(const std::string& header, const std::string& elements = "") {
  return little_endian(header.size(), 8) + header + elements;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype, shape, offsets);
}

std::string object(const std::vector<std::string>& entries) { return fmt::format("{{{}}}", fmt::join(entries, ",")); }

/// What the safetensors package writes for `three_tensors()`.
std::string reference_file() {
  return safetensors(R"({"__metadata__":{"format":"pt"},"c":{"dtype":"I64","shape":[],"data_offsets":[0,8]},)"
                     R"("a":{"dtype":"F32","shape":[1,1],"data_offsets":[8,12]},)"
                     R"("b":{"dtype":"U8","shape":[3],"data_offsets":[12,15]}}      )",
                     hex("0700000000000000 0000c03f 010203"));
}

sm::TensorDict three_tensors() {
  sm::TensorDict tensors;
  tensors.set("a", sm::full<float>({1, 1}, 1.5F));
  tensors.set("b", sm::tensor<std::uint8_t>({3}, {1, 2, 3}));
  tensors.set("c", sm::full<std::int64_t>({}, 7));
  tensors.metadata()["format"] = "pt";
  return tensors;
}

sm::TensorDict load(const std::string& bytes, sm::Device device = sm::Device::cpu()) {
  return sm::load_safetensors(ScratchFile(bytes).path(), {.device = device});
}

/// The order of JSON's keys is free; the rest is compared byte for byte.
void check_saved_as(const sm::TensorDict& tensors, const std::string& expected) {
  const ScratchFile file;
  sm::save_safetensors(file.path(), tensors);
  const std::string saved = file.contents();
  const std::size_t length = static_cast<unsigned char>(expected[0]);
  REQUIRE(saved.substr(0, 8) == expected.substr(0, 8));
  CHECK(nlohmann::json::parse(saved.substr(8, length)) == nlohmann::json::parse(expected.substr(8, length)));
  CHECK(saved.substr(8 + length) == expected.substr(8 + length));
}

template <class T>
void check_both_ways(const sm::Tensor<T>& tensor, const std::string& dtype, const std::string& shape,
                     const std::string& digits) {
  std::string header = object({entry("x", dtype, shape, fmt::format("0,{}", hex(digits).size()))});
  while (header.size() % 8 != 0) header += ' ';
  const std::string bytes = safetensors(header, hex(digits));

  sm::TensorDict tensors;
  tensors.set("x", tensor);
  check_saved_as(tensors, bytes);

  const sm::Tensor<T> loaded = load(bytes, tensor.device()).template get<T>("x");
  CHECK(loaded.device() == tensor.device());
  CHECK(loaded.shape() == tensor.shape());
  CHECK(loaded.to_vector() == tensor.to_vector());
}

void check_refused(const std::string& bytes, const std::string& cause) {
  const ScratchFile file(bytes);
  check_error(file.path(), cause, [&] { sm::load_safetensors(file.path()); });
}

void check_entries_refused(const std::vector<std::string>& entries, const std::string& cause) {
  check_refused(safetensors(object(entries), hex("01020304")), cause);
}

}  // namespace

TEST_CASE("the reference implementation's file is read and reproduced") {
  const sm::TensorDict tensors = load(reference_file());
  CHECK(tensors.names() == std::vector<std::string>{"a", "b", "c"});
  CHECK(tensors.metadata() == three_tensors().metadata());
  CHECK(tensors.contains("a"));
  CHECK_FALSE(tensors.contains("__metadata__"));
  CHECK(tensors.dtype("b") == sm::DType::u8);
  CHECK(tensors.shape("a") == sm::Shape{1, 1});
  CHECK(tensors.get<float>("a").item() == 1.5F);
  CHECK(tensors.get<std::int64_t>("c").item() == 7);
  check_saved_as(three_tensors(), reference_file());
  check_saved_as({}, safetensors("{}      "));
}

TEST_CASE("each element type has the format's bytes") {
  const sm::TensorOptions options{.device = GENERATE(from_range(test_devices()))};
  check_both_ways(sm::tensor<float>({2}, {1.5F, -2}, options), "F32", "2", "0000c03f 000000c0");
  check_both_ways(sm::tensor<sm::Float16>({2}, {1.5F, -2.0F}, options), "F16", "2", "003e 00c0");
  check_both_ways(sm::tensor<sm::BFloat16>({2}, {1.5F, -2.0F}, options), "BF16", "2", "c03f 00c0");
  check_both_ways(sm::tensor<double>({2}, {1.5, -2}, options), "F64", "2", "000000000000f83f 00000000000000c0");
  check_both_ways(sm::tensor<std::int8_t>({2}, {1, -2}, options), "I8", "2", "01 fe");
  check_both_ways(sm::tensor<std::uint8_t>({2}, {1, 254}, options), "U8", "2", "01 fe");
  check_both_ways(sm::tensor<std::int32_t>({2}, {1, -2}, options), "I32", "2", "01000000 feffffff");
  check_both_ways(sm::tensor<std::int64_t>({2}, {1, -2}, options), "I64", "2", "0100000000000000 feffffffffffffff");
  check_both_ways(sm::tensor<bool>({2}, {true, false}, options), "BOOL", "2", "01 00");
}

TEST_CASE("empty tensors and views are saved in row-major order") {
  const sm::TensorOptions options{.device = GENERATE(from_range(test_devices()))};
  check_both_ways(sm::zeros<float>({0, 3}, options), "F32", "0,3", "");
  check_both_ways(sm::arange<std::uint8_t>(6, options).view({2, 3}).transpose(0, 1), "U8", "3,2", "0003 0104 0205");
}

TEST_CASE("unaligned offsets, unknown fields and odd bools are read") {
  const sm::TensorDict tensors = load(
      safetensors(object({R"("__metadata__":null)", entry("flag", "BOOL", "", "0,1"), entry("none", "F64", "0", "1,1"),
                          R"("x":{"note":[{"dtype":null}],"dtype":"F32","shape":[],"data_offsets":[1,5]})"}),
                  hex("ff 0000c03f")));
  CHECK(tensors.get<float>("x").item() == 1.5F);
  CHECK(*reinterpret_cast<const char*>(tensors.get<bool>("flag").data()) == 1);
}

TEST_CASE("a TensorDict shares its tensors and replaces them by name") {
  sm::TensorDict tensors = three_tensors();
  const auto x = sm::zeros<double>({2});
  tensors.set("a", x);
  CHECK(tensors.size() == 3);
  CHECK(tensors.get<double>("a").data() == x.data());
  CHECK_THROWS_WITH(tensors.set("d", sm::Tensor<float>()), mentions("undefined"));
}

TEST_CASE("a wrong name or type is an error that names the file") {
  const ScratchFile file(reference_file());
  const sm::TensorDict tensors = sm::load_safetensors(file.path());
  check_error(file.path(), "no tensor named 'd'", [&] { tensors.get<float>("d"); });
  check_error(file.path(), "holds u8, but f32 was asked for", [&] { tensors.get<float>("b"); });
  check_error(file.path(), "No such file", [&] { sm::load_safetensors(file.path() + ".absent"); });
}

TEST_CASE("a file that is cut anywhere is refused") {
  const std::string whole = reference_file();
  for (std::size_t size = 0; size < whole.size(); ++size) check_refused(whole.substr(0, size), "truncated");
}

TEST_CASE("a bad header is refused with its cause") {
  check_refused(hex("ffffffffffffffff"), "over the limit");
  check_refused(safetensors(""), "not valid JSON");
  check_refused(safetensors("{\"\xff\":{}}"), "not valid JSON");
  check_refused(safetensors(std::string(100000, '[')), "must be a JSON object");
  check_refused(safetensors(R"({"x":{"note":)" + std::string(100000, '[')), "nested more than 16 deep");
  check_entries_refused({R"("x":1)"}, "'x' must be a JSON object");
  check_entries_refused({R"("__metadata__":{"step":1})"}, "'step' of '__metadata__' must be a string");
  check_entries_refused({R"("x":{"dtype":"U8","shape":[4]})"}, "lacks");
  check_entries_refused({R"("x":{"shape":[2],"shape":[2]})"}, "'shape' appears twice");
  check_entries_refused({entry("x", "U8", "2", "0,2"), entry("x", "U8", "2", "2,4")}, "'x' appears twice");
  check_entries_refused({entry("x", "F8_E4M3", "4", "0,4")}, "'F8_E4M3' of the tensor 'x' is not supported");
}

TEST_CASE("absurd shapes and offsets are refused before memory is allocated") {
  for (const std::string shape : {"-4", "4.0", "[4]", "\"4\"", "9223372036854775808"}) {
    check_entries_refused({entry("x", "U8", shape, "0,4")}, "list of integers");
  }
  check_entries_refused({entry("x", "U8", fmt::to_string(fmt::join(std::vector(65, 1), ",")), "0,1")}, "more than 64");
  check_entries_refused({entry("x", "F32", "4294967296,4294967296", "0,0")}, "overflows");
  check_entries_refused({entry("x", "F32", "2", "0,4")}, "takes 8 bytes, but its offsets span 4");
  check_entries_refused({entry("x", "U8", "4", "4,0")}, "a start and an end");
  check_entries_refused({entry("x", "U8", "1000000000000000", "0,1000000000000000")}, "truncated");
  check_entries_refused({entry("x", "U8", "1", "9223372036854775806,9223372036854775807")}, "truncated");
  check_entries_refused({entry("x", "U8", "4", "0,4"), entry("y", "U8", "2", "2,4")}, "'y' overlaps");
  check_entries_refused({entry("x", "U8", "2", "2,4")}, "2 bytes before the tensor 'x'");
  check_entries_refused({entry("x", "U8", "2", "0,2")}, "last 2 bytes");
}

TEST_CASE("a name that the format cannot hold leaves the old file and no other") {
  const ScratchFile file("old");
  const auto save_under = [&](const std::string& name) {
    sm::TensorDict tensors;
    tensors.set(name, sm::zeros<float>({1}));
    sm::save_safetensors(file.path(), tensors);
  };
  check_error(file.path(), "cannot be named", [&] { save_under("__metadata__"); });
  check_error(file.path(), "UTF-8", [&] { save_under("\xff"); });
  CHECK(file.contents() == "old");
  CHECK(file.files_in_folder() == 1);
}

TEST_CASE("a TensorDict renames and removes tensors, and renames none over another") {
  sm::TensorDict tensors = three_tensors();
  tensors.rename("a", "d");
  tensors.rename("d", "d");
  CHECK(tensors.get<float>("d").item() == 1.5F);
  CHECK_THROWS_WITH(tensors.rename("d", "b"), mentions("has a tensor named 'b' already"));
  CHECK_THROWS_WITH(tensors.rename("a", "e"), mentions("no tensor named 'a'"));
  CHECK(tensors.erase("c"));
  CHECK_FALSE(tensors.erase("c"));
  CHECK(tensors.names() == std::vector<std::string>{"b", "d"});
}
