// core::Vector, held against std::vector.
#include <algorithm>
#include <smelt/core/vector.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/seeds.hpp"

namespace {

using smelt::core::Vector;

/// Too long to be stored in a string itself, so that a mistake in moving one shows.
template <class T>
T element(std::int64_t number) {
  if constexpr (std::is_same_v<T, std::string>) {
    return std::string(20, 'x') + std::to_string(number);
  } else {
    return static_cast<T>(number);
  }
}

/// One random edit. Several pass an element of the list itself.
template <class List>
void edit(List& list, Draws& draws) {
  using T = typename List::value_type;
  if (list.empty()) list.emplace_back(element<T>(0));
  const std::int64_t size = std::ssize(list);
  const std::int64_t place = draws.between(0, size - 1);
  const std::int64_t count = draws.between(0, size - place);
  const List others{element<T>(draws.between(0, 9)), element<T>(draws.between(0, 9)), element<T>(size)};
  switch (draws.between(0, 11)) {
    case 0: list.push_back(list[place]); break;
    case 1: list.pop_back(); break;
    case 2: *list.insert(list.begin() + place, list.back()) += others[0]; break;
    case 3: list.insert(list.begin() + place + count, others.begin(), others.end()); break;
    case 4: list.insert(list.begin() + place, count, list.front()); break;
    case 5: list.erase(list.begin() + place); break;
    case 6: list.erase(list.begin() + place, list.begin() + place + count); break;
    case 7: list.resize(count + 5); break;
    case 8: list.resize(count + 9, list.at(place)); break;
    case 9: list = List(list.rbegin(), list.rend()); break;
    case 10: list.assign(count, others[1]); break;
    default: list = std::as_const(list);
  }
}

struct Fragile {
  std::shared_ptr<int> copies_left;

  explicit Fragile(std::shared_ptr<int> counter) : copies_left(std::move(counter)) {}
  Fragile(const Fragile& other) : copies_left(other.copies_left) {
    if (--*copies_left < 0) throw smelt::Error("no more copies");
  }
  Fragile(Fragile&&) noexcept = default;
};

}  // namespace

TEMPLATE_TEST_CASE("a Vector follows std::vector through random edits", "", int, std::string) {
  Vector<TestType> actual;
  std::vector<TestType> expected;
  Draws first(1);
  Draws second(1);
  for (int step = 0; step < 2000; ++step) {
    const Vector<TestType> before = actual;
    const std::vector<TestType> expected_before = expected;
    edit(actual, first);
    edit(expected, second);
    if (step % 7 == 0)
      REQUIRE(smelt::core::erase(actual, element<TestType>(0)) == std::erase(expected, element<TestType>(0)));
    REQUIRE(std::equal(actual.begin(), actual.end(), expected.begin(), expected.end()));
    REQUIRE((actual == before) == (expected == expected_before));
  }
}

TEST_CASE("a Vector destroys each element once, even when a copy throws") {
  const auto counter = std::make_shared<int>(3);
  {
    Vector<Fragile> list;
    for (int i = 0; i < 5; ++i) list.emplace_back(counter);
    CHECK_THROWS_WITH(Vector<Fragile>(list), "no more copies");
    CHECK(counter.use_count() == 6);
  }
  CHECK(counter.use_count() == 1);
}

TEST_CASE("a Vector refuses a position past its end, and a size that would overflow") {
  CHECK_THROWS_AS(Vector<int>(2).at(2), smelt::InternalError);
  CHECK_THROWS_AS(Vector<int>(SIZE_MAX / 2), smelt::Error);
}
