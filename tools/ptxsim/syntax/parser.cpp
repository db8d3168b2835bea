// A recursive-descent parser from tokens to the tree.
#include <bit>
#include <charconv>

#include "error.hpp"
#include "syntax/lexer.hpp"
#include "syntax/tree.hpp"

namespace ptxsim::syntax {
namespace {

using enum Token::Kind;

constexpr U64 largest_count = U64{1} << 31;

template <class T, class... Base>
std::optional<T> read_number(std::string_view text, Base... base) {
  T value{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  if (error != std::errc{} || stop != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<Literal> read_literal(std::string_view text) {
  const auto in_base = [](Type type, std::string_view digits, int base) {
    const auto bits = read_number<U64>(digits, base);
    return bits ? std::optional(Literal{type, *bits}) : std::nullopt;
  };
  if (text.ends_with('U')) text.remove_suffix(1);
  const int prefix = text.size() > 2 && text[0] == '0' ? text[1] | ('a' - 'A') : 0;
  if (prefix == 'f' && text.size() == 10) return in_base(Type::f32, text.substr(2), 16);
  if (prefix == 'd' && text.size() == 18) return in_base(Type::f64, text.substr(2), 16);
  if (prefix == 'x') return in_base(Type::b64, text.substr(2), 16);
  if (prefix == 'b') return in_base(Type::b64, text.substr(2), 2);
  if (text.find_first_of(".eE") == std::string_view::npos) return in_base(Type::b64, text, text[0] == '0' ? 8 : 10);
  const auto real = read_number<double>(text);
  return real ? std::optional(Literal{Type::f64, std::bit_cast<U64>(*real)}) : std::nullopt;
}

/// The text from the start of `first` to the end of `last`.
std::string_view spanning(std::string_view first, std::string_view last) { return {first.begin(), last.end()}; }

class Parser {
 public:
  explicit Parser(std::string_view text) : lexer_(text), token_(lexer_.next()) {}

  Tree tree() {
    Tree result;
    header(result);
    while (token_.kind != end) {
      if (skip_annotation()) continue;
      const bool is_extern = accept(directive, "extern");
      if (!is_extern && !accept(directive, "visible")) accept(directive, "weak");
      if (accept(directive, "entry")) {
        result.entries.push_back(entry());
      } else if (accept(directive, "func") || accept(directive, "section")) {
        skip_definition();
      } else {
        result.variables.push_back(variable());
        result.variables.back().is_extern = is_extern;
        expect(";");
      }
    }
    return result;
  }

 private:
  void header(Tree& result) {
    if (!accept(directive, "version")) fail(CUDA_ERROR_INVALID_IMAGE, "the image is not PTX: it has no .version");
    const auto version = read_number<double>(token_.text);
    if (token_.kind != number || !version || *version > 100) unexpected("a version");
    result.version = static_cast<int>(*version * 10);
    advance();

    expect(directive, "target");
    std::string_view digits = token_.text.starts_with("sm_") ? token_.text.substr(3) : "";
    result.target_is_exact = digits.ends_with('a') || digits.ends_with('f');
    if (result.target_is_exact) digits.remove_suffix(1);
    const auto target = read_number<int>(digits);
    if (!target) unexpected("a target such as sm_80");
    result.target = *target;
    advance();
    while (accept(",")) take(name, "a target option");

    expect(directive, "address_size");
    expect(number, "64");
  }

  Entry entry() {
    Entry result;
    result.line = token_.line;
    result.name = take(name, "the kernel's name");
    if (accept("(") && !accept(")")) {
      do {
        if (!at(directive, "param")) unexpected(".param");
        result.variables.push_back(variable());
      } while (accept(","));
      expect(")");
    }
    while (!accept("{")) tuning_directive(result);
    body(result);
    return result;
  }

  void tuning_directive(Entry& kernel) {
    if (accept(directive, "maxntid")) {
      kernel.largest_block = dimensions();
    } else if (accept(directive, "reqntid")) {
      kernel.required_block = dimensions();
    } else if (accept(directive, "reqnctapercluster")) {
      kernel.cluster_shape = dimensions();
    } else if (accept(directive, "explicitcluster")) {
      kernel.needs_cluster = true;
    } else if (accept(directive, "minnctapersm")) {
      kernel.fewest_blocks = count();
    } else if (accept(directive, "maxnreg")) {
      kernel.most_registers = count();
    } else if (!skip_annotation()) {
      unexpected("the kernel's body");
    }
  }

  void body(Entry& kernel) {
    kernel.scopes.emplace_back();
    for (int scope = 0; scope >= 0;) {
      if (accept("{")) {
        kernel.scopes.push_back({.parent = scope});
        scope = static_cast<int>(kernel.scopes.size()) - 1;
      } else if (accept("}")) {
        scope = kernel.scopes[scope].parent;
      } else if (accept(directive, "reg")) {
        registers(kernel.scopes[scope]);
      } else if (at(directive, "param")) {
        fail_at(token_.line, "`call` and its .param arguments are not supported: inline the function");
      } else if (token_.kind != directive) {
        statement(kernel, scope);
      } else if (!skip_annotation()) {
        kernel.variables.push_back(variable());
        expect(";");
      }
    }
  }

  void registers(Scope& scope) {
    const Type register_type = type();
    do {
      RegisterDeclaration declaration{take(name, "a register"), register_type, std::nullopt};
      if (accept("<")) {
        declaration.count = count();
        expect(">");
      }
      scope.registers.push_back(declaration);
    } while (accept(","));
    expect(";");
  }

  Variable variable() {
    Variable result;
    result.line = token_.line;
    const auto space = find_space(token_.text);
    if (token_.kind != directive || !space) unexpected("a declaration");
    result.space = *space;
    advance();
    const U64 stated_alignment = accept(directive, "align") ? count() : 1;
    result.type = type();
    result.alignment = std::max<U64>(stated_alignment, bytes_of(result.type));
    if (!std::has_single_bit(result.alignment)) fail_at(result.line, "an alignment must be a power of two");
    if (accept(directive, "ptr")) skip_pointee_attributes();
    result.name = take(name, "a variable");

    U64 elements = 1;
    if (accept("[")) {
      elements = at(punctuation, "]") ? 0 : count();
      expect("]");
    }
    if (accept("=")) result.initialiser = initialiser();
    if (elements == 0) elements = result.initialiser.size();
    if (result.initialiser.size() > elements) fail_at(result.line, "{} has too many initial values", result.name);
    result.bytes = elements * bytes_of(result.type);
    return result;
  }

  std::vector<Literal> initialiser() {
    if (!accept("{")) return {literal()};
    std::vector<Literal> values;
    do {
      values.push_back(literal());
    } while (accept(","));
    expect("}");
    return values;
  }

  void statement(Entry& kernel, int scope) {
    Statement result;
    result.line = token_.line;
    result.scope = scope;
    if (accept("@")) result.guard = scalar_operand();
    const std::string_view word = take(name, "an instruction");
    if (result.guard || !accept(":")) {
      instruction(result, word);
    } else if (accept(directive, "branchtargets")) {
      kernel.branch_tables.push_back(branch_table(word));
      return;
    } else {
      result.label = word;
    }
    kernel.statements.push_back(std::move(result));
  }

  void instruction(Statement& result, std::string_view opcode) {
    result.opcode = result.spelling = opcode;
    while (token_.kind == directive) {
      result.modifiers.push_back(advance());
      result.spelling = spanning(opcode, result.modifiers.back());
    }
    if (opcode == "call") fail_at(result.line, "`call` is not supported: inline the function");
    if (accept(";")) return;
    do {
      result.operands.push_back(operand());
    } while (accept(","));
    expect(";");
  }

  BranchTable branch_table(std::string_view label) {
    BranchTable table{label, {}};
    do {
      table.labels.push_back(take(name, "a label"));
    } while (accept(","));
    expect(";");
    return table;
  }

  Operand operand() {
    if (accept("[")) {
      Operand address{.kind = Operand::Kind::address, .elements = {scalar_operand()}};
      std::swap(address.offset, address.elements[0].offset);
      if (accept(",")) {
        expect("{");
        vector_elements(address);
      }
      expect("]");
      return address;
    }
    if (accept("{")) {
      Operand vector{.kind = Operand::Kind::vector};
      vector_elements(vector);
      return vector;
    }
    Operand first = scalar_operand();
    if (!accept("|")) return first;
    return {.kind = Operand::Kind::pair, .elements = {std::move(first), scalar_operand()}};
  }

  void vector_elements(Operand& whole) {
    do {
      whole.elements.push_back(scalar_operand());
    } while (accept(","));
    expect("}");
  }

  Operand scalar_operand() {
    if (token_.kind == number || at(punctuation, "-")) return {.kind = Operand::Kind::literal, .literal = literal()};
    Operand result;
    result.negated = accept("!");
    result.name = take(name, "an operand");
    if (token_.kind == directive) result.name = spanning(result.name, advance());
    if (accept("+") || at(punctuation, "-")) result.offset = static_cast<S64>(integer());
    return result;
  }

  Literal literal() {
    const bool is_negative = accept("-");
    auto value = token_.kind == number ? read_literal(token_.text) : std::nullopt;
    if (!value) unexpected("a number");
    advance();
    if (is_negative) {
      value->bits = is_float(value->type) ? value->bits ^ (U64{1} << (bits_of(value->type) - 1)) : -value->bits;
    }
    return *value;
  }

  U64 integer() {
    const Literal value = literal();
    if (is_float(value.type)) fail_at(token_.line, "expected an integer");
    return value.bits;
  }

  U32 count() {
    const U64 value = integer();
    if (value > largest_count) fail_at(token_.line, "{} is out of range", static_cast<S64>(value));
    return static_cast<U32>(value);
  }

  Dim3 dimensions() {
    Dim3 shape{.x = count()};
    if (accept(",")) shape.y = count();
    if (accept(",")) shape.z = count();
    return shape;
  }

  Type type() {
    const auto found = find_type(token_.text);
    if (token_.kind != directive || !found) unexpected("a type");
    advance();
    return *found;
  }

  void skip_pointee_attributes() {
    if (token_.kind == directive && find_space(token_.text)) advance();
    if (accept(directive, "align")) count();
  }

  /// Skips a hint or a line of debug information, if one is next.
  bool skip_annotation() {
    const int line = token_.line;
    if (accept(directive, "pragma")) {
      do {
        take(string, "a string");
      } while (accept(","));
      expect(";");
      return true;
    }
    if (!accept(directive, "loc") && !accept(directive, "file")) return false;
    while (token_.kind != end && token_.line == line) advance();
    return true;
  }

  /// Skips a device function or a debug section. No kernel that loads can use either.
  void skip_definition() {
    while (!accept("{")) {
      if (accept(";")) return;
      advance();
    }
    for (int depth = 1; depth > 0; advance()) depth += at(punctuation, "{") - at(punctuation, "}");
  }

  bool at(Token::Kind kind, std::string_view text) const { return token_.kind == kind && token_.text == text; }

  std::string_view advance() {
    if (token_.kind == end) unexpected("more");
    const std::string_view text = token_.text;
    token_ = lexer_.next();
    return text;
  }

  bool accept(Token::Kind kind, std::string_view text) {
    if (!at(kind, text)) return false;
    advance();
    return true;
  }

  void expect(Token::Kind kind, std::string_view text) {
    if (!accept(kind, text)) unexpected(fmt::format("`{}{}`", kind == directive ? "." : "", text));
  }

  bool accept(std::string_view mark) { return accept(punctuation, mark); }
  void expect(std::string_view mark) { expect(punctuation, mark); }

  std::string_view take(Token::Kind kind, std::string_view description) {
    if (token_.kind != kind) unexpected(description);
    return advance();
  }

  [[noreturn]] void unexpected(std::string_view expected) const {
    fail_at(token_.line, "expected {}, but found {}{}", expected, token_.kind == directive ? "." : "", token_.text);
  }

  Lexer lexer_;
  Token token_;
};

}  // namespace

std::optional<U64> Literal::as(Type wanted) const {
  if (!is_float(type)) return is_float(wanted) ? std::nullopt : std::optional(bits);
  if (type == wanted || (is_untyped(wanted) && bits_of(type) == bits_of(wanted))) return bits;
  if (wanted == Type::f32) return std::bit_cast<U32>(static_cast<float>(std::bit_cast<double>(bits)));
  if (wanted == Type::f64) return std::bit_cast<U64>(double{std::bit_cast<float>(static_cast<U32>(bits))});
  return std::nullopt;
}

Tree parse(std::string_view text) {
  Tree tree = Parser(text).tree();
  tree.text = text;
  return tree;
}

}  // namespace ptxsim::syntax
