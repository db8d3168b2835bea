#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <smelt/io/npy.hpp>

#include "support/devices.hpp"
#include "support/scratch.hpp"

namespace sm = smelt;

namespace {

std::string dictionary(const std::string& descr, const std::string& shape, const std::string& fortran_order = "False") {
  return "{'descr': '" + descr + "', 'fortran_order': " + fortran_order + ", 'shape': " + shape + ", }";
}

std::string npy(const std::string& header, const std::string& elements = "", int version = 1) {
  return "\x93NUMPY" + little_endian(version, 2) + little_endian(header.size(), version == 1 ? 2 : 4) + header +
         elements;
}

/// What numpy.save writes for a small array: its elements start at byte 128.
std::string as_numpy_saves(const std::string& descr, const std::string& shape, const std::string& elements) {
  return npy(fmt::format("{:117}\n", dictionary(descr, shape)), elements);
}

template <class T>
void check_both_ways(const sm::Tensor<T>& tensor, const std::string& bytes) {
  const ScratchFile written;
  sm::save_npy(written.path(), tensor);
  CHECK(written.contents() == bytes);

  const auto loaded = sm::load_npy<T>(ScratchFile(bytes).path(), {.device = tensor.device()});
  CHECK(loaded.device() == tensor.device());
  CHECK(loaded.shape() == tensor.shape());
  CHECK(loaded.to_vector() == tensor.to_vector());
}

template <class T>
std::vector<T> elements_of(const std::string& bytes) {
  return sm::load_npy<T>(ScratchFile(bytes).path()).to_vector();
}

void check_refused(const std::string& bytes, const std::string& cause) {
  const ScratchFile file(bytes);
  check_error(file.path(), cause, [&] { sm::load_npy<float>(file.path()); });
}

}  // namespace

TEST_CASE("each element type has NumPy's bytes") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto check = [&]<class T>(const std::vector<T>& pair, const std::string& descr, const std::string& digits) {
    check_both_ways(sm::tensor<T>({2}, pair, {.device = device}), as_numpy_saves(descr, "(2,)", hex(digits)));
  };
  check(std::vector<float>{1.5F, -2}, "<f4", "0000c03f 000000c0");
  check(std::vector<sm::Float16>{1.5F, -2.0F}, "<f2", "003e 00c0");
  check(std::vector<double>{1.5, -2}, "<f8", "000000000000f83f 00000000000000c0");
  check(std::vector<std::int8_t>{1, -2}, "|i1", "01 fe");
  check(std::vector<std::uint8_t>{1, 254}, "|u1", "01 fe");
  check(std::vector<std::int32_t>{1, -2}, "<i4", "01000000 feffffff");
  check(std::vector<std::int64_t>{1, -2}, "<i8", "0100000000000000 feffffffffffffff");
  check(std::vector<bool>{true, false}, "|b1", "01 00");
}

TEST_CASE("scalars, empty tensors and views are saved in row-major order") {
  const sm::TensorOptions options{.device = GENERATE(from_range(test_devices()))};
  check_both_ways(sm::full<float>({}, 1.5F, options), as_numpy_saves("<f4", "()", hex("0000c03f")));
  check_both_ways(sm::zeros<float>({0, 3}, options), as_numpy_saves("<f4", "(0, 3)", ""));
  const auto x = sm::arange<std::uint8_t>(6, options).view({2, 3});
  check_both_ways(x.transpose(0, 1), as_numpy_saves("|u1", "(3, 2)", hex("0003 0104 0205")));
  check_both_ways(x.slice(1, {.step = -2}), as_numpy_saves("|u1", "(2, 2)", hex("0200 0503")));
  check_both_ways(x.select(0, 1).expand({2, 3}), as_numpy_saves("|u1", "(2, 3)", hex("030405 030405")));
}

TEST_CASE("Fortran order loads as a contiguous tensor") {
  const auto device = GENERATE(from_range(test_devices()));
  const ScratchFile file(npy(dictionary("|u1", "(2, 3, 2)", "True"), hex("0006 0208 040a 0107 0309 050b")));
  const auto loaded = sm::load_npy<std::uint8_t>(file.path(), {.device = device});
  CHECK(loaded.is_contiguous());
  CHECK(loaded.shape() == sm::Shape{2, 3, 2});
  CHECK(loaded.to_vector() == sm::arange<std::uint8_t>(12).to_vector());
}

TEST_CASE("big-endian elements load from each version") {
  const int version = GENERATE(1, 2, 3);
  CHECK(elements_of<float>(npy(dictionary(">f4", "(2,)"), hex("3fc00000 c0000000"), version)) ==
        std::vector{1.5F, -2.0F});
  CHECK(elements_of<std::int64_t>(npy(dictionary(">i8", "()"), hex("0000000000000102"), version))[0] == 258);
}

TEST_CASE("a header may be spelt as other writers spell it") {
  const ScratchFile file(npy(R"({"shape":(1L,2L),"fortran_order":False,"descr":"i1"})", hex("01 02")));
  CHECK(sm::inspect_npy(file.path()).dtype == sm::DType::i8);
  CHECK(sm::inspect_npy(file.path()).shape == sm::Shape{1, 2});
}

TEST_CASE("a bool that is not zero loads as one") {
  const auto flags = sm::load_npy<bool>(ScratchFile(npy(dictionary("|b1", "(3,)"), hex("00 02 ff"))).path());
  CHECK(std::string(reinterpret_cast<const char*>(flags.data()), 3) == hex("00 01 01"));
}

TEST_CASE("a file that is cut anywhere is refused") {
  const std::string whole = as_numpy_saves("<f4", "(2,)", hex("0000c03f 000000c0"));
  for (std::size_t size = 0; size < whole.size(); ++size) check_refused(whole.substr(0, size), "truncated");
}

TEST_CASE("a bad header is refused with its cause") {
  check_refused("PK\3\4 and more", "not a .npy file");
  check_refused(npy(dictionary("<f4", "(0,)"), "", 4), "version 4.0");
  check_refused("\x93NUMPY" + hex("0200 ffffffff"), "over the limit");
  check_refused(npy(dictionary("<f8", "(0,)")), "holds f64, but f32 was asked for");
  for (const std::string descr : {"<c8", "<u2", "|O", "<U3", ""}) {
    check_refused(npy(dictionary(descr, "(0,)")), "'" + descr + "' is not supported");
  }
  check_refused(npy("{'descr': [('x', '<f4')], 'fortran_order': False, 'shape': (0,)}"), "structured");
  check_refused(npy("{'descr': '<f4', 'shape': (0,)}"), "lacks");
  check_refused(npy("{'shape': (0,), 'shape': (0,)}"), "repeated key 'shape'");
  check_refused(npy("{'descr"), "expected a string");
  check_refused(npy(dictionary("<f4", "(0,)", "0")), "expected True or False");
  check_refused(npy(dictionary("<f4", "(0,)") + "\xff"), "expected its end");
}

TEST_CASE("an absurd shape is refused before memory is allocated") {
  check_refused(npy(dictionary("<f4", "(1000000000000000,)")), "truncated");
  check_refused(npy(dictionary("<f4", "(4294967296, 4294967296)")), "overflows");
  check_refused(npy(dictionary("<f4", "(99999999999999999999,)")), "overflows");
  check_refused(npy(dictionary("<f4", "(-1,)")), "expected an extent");
  check_refused(npy(dictionary("<f4", std::string(50000, '('))), "expected an extent");
  check_refused(npy(dictionary("<f4", fmt::format("({})", fmt::join(std::vector(65, 1), ",")))), "more than 64 axes");
}

TEST_CASE("a path that is not a regular file is refused") {
  const ScratchFile file;
  const auto x = sm::zeros<float>({1});
  check_error(file.path(), "No such file", [&] { sm::load_npy<float>(file.path()); });
  check_error(file.path(), "No such file", [&] { sm::save_npy(file.path() + "/x.npy", x); });
  REQUIRE(mkfifo(file.path().c_str(), S_IRWXU) == 0);
  for (const std::string& path : {file.path(), file.folder()}) {
    check_error(path, "not a regular file", [&] { sm::load_npy<float>(path); });
    check_error(path, "not a regular file", [&] { sm::save_npy(path, x); });
  }
}

TEST_CASE("a save that fails leaves the old file and no other") {
  const ScratchFile file("old");
  check_error(file.path(), "no bf16", [&] { sm::save_npy(file.path(), sm::zeros<sm::BFloat16>({1})); });

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{1000, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  check_error(file.path(), "too large", [&] { sm::save_npy(file.path(), sm::zeros<float>({1000})); });
  setrlimit(RLIMIT_FSIZE, &usual);

  CHECK(file.contents() == "old");
  CHECK(file.files_in_folder() == 1);
}
