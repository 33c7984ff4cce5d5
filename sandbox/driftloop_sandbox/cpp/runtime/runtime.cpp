// Holds what is compiled once for all programs: the functions and templates of common.h.

#define DRIFTLOOP_INSTANCE template
#include "common.h"

#include <csetjmp>
#include <cxxabi.h>

namespace driftloop {

bool numbers_any_types = false;

namespace {

// These are the kinds of reply in wire.py.
enum : char { RETURNED = 1, RAISED = 2, OUT_OF_MEMORY = 5, UNSUPPORTED = 7, PASSED = 10, FAILED };

std::string written;
std::vector<const char *> closers;
size_t keys_from = 0;  // the depth at which the members of a set, or the keys of a map, begin

std::string reply;
Node parsed;
Text (*ask_program)(Text request);
bool has_ended, program_raised;
char assert_kind = RAISED;
std::string program_detail;

// A failed assert jumps out, since an exception could be caught.
std::jmp_buf way_out;
bool is_running;

[[noreturn]] void end_test(char kind, const std::string &detail) {
  if (!is_running) abort();
  reply = kind + detail;
  std::longjmp(way_out, 1);
}

std::string name_of(const std::type_info &type) {
  char *demangled = abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr);
  std::string name = demangled ? demangled : type.name();
  free(demangled);
  return name;
}

void begin_item() {
  if (!written.empty() && written.back() != '[') written += ',';
}

// Only what `write` wrote is parsed with any meaning. The host has checked that it is JSON.
Node parse(Text &at) {
  Node node;
  at += strspn(at, " \t\r\n");
  if (*at == '[') {
    node.kind = Node::LIST;
    for (at++; *(at += strspn(at, ", \t\r\n")) && *at != ']';) node.items.push_back(parse(at));
    at += *at != 0;
  } else if (*at == '{') {
    bool is_opaque = parse(++at).text == "opaque";
    node = parse(at += strspn(at, ": \t\r\n"));
    if (is_opaque) node.kind = Node::OPAQUE;
    at += strspn(at, " \t\r\n");
    at += *at != 0;
  } else if (*at == '"') {
    node.kind = Node::TEXT;
    for (at++; *at && *at != '"'; at++) {
      if (*at == '\\' && strnlen(at, 6) == 6 && at[1] == 'u') {
        node.text += static_cast<char>(strtol(std::string(at + 2, 4).c_str(), nullptr, 16));
        at += 5;
      } else {
        node.text += *(at += *at == '\\' && at[1]);
      }
    }
    at += *at != 0;
  } else if (*at) {
    std::string word(at, std::max<size_t>(strcspn(at, ",]}"), 1));
    node.kind = word == "null" ? Node::NOTHING : Node::NUMBER;
    node.number = word == "true" ? 1 : strtold(word.c_str(), nullptr);
    at += word.size();
  }
  return node;
}

// These keep their class on the way to a script. Each comes before those that it derives from.
template <class Error> std::pair<bool (*)(const std::exception &), void (*)(Text)> error_class() {
  return {[](const std::exception &error) { return dynamic_cast<const Error *>(&error) != 0; },
          [](Text message) { throw Error(message); }};
}
const std::array ERROR_CLASSES = {
    error_class<std::invalid_argument>(), error_class<std::domain_error>(),
    error_class<std::length_error>(),     error_class<std::out_of_range>(),
    error_class<std::logic_error>(),      error_class<std::overflow_error>(),
    error_class<std::range_error>(),      error_class<std::runtime_error>(),
};

struct Thrown {
  std::string detail, message;
  size_t error_class = ERROR_CLASSES.size() - 1;
};

Thrown being_handled() {
  Thrown thrown;
  try {
    throw;
  } catch (const std::exception &error) {
    thrown = {name_of(typeid(error)) + ": " + error.what(), error.what()};
    for (size_t at = ERROR_CLASSES.size(); at--;)
      if (ERROR_CLASSES[at].first(error)) thrown.error_class = at;
  } catch (Text text) {
    thrown = {std::string("threw ") + text, text};
  } catch (...) {
    thrown = {"threw a value of type " + name_of(*abi::__cxa_current_exception_type())};
  }
  return thrown;
}

// Runs the test, and has `conclude` make the reply unless the test was ended.
Text guarded(Test test, std::string (*conclude)(const Thrown *)) {
  take_written();
  is_running = true;
  if (setjmp(way_out) == 0) {
    try {
      test();
      reply = conclude(nullptr);
    } catch (const std::bad_alloc &) {
      reply = char(OUT_OF_MEMORY) + std::string("std::bad_alloc");
    } catch (...) {
      Thrown thrown = being_handled();
      reply = conclude(&thrown);
    }
  }
  is_running = false;
  std::cout.flush();
  fflush(stdout);
  return reply.c_str();
}

std::string conclude_call(const Thrown *thrown) {
  if (thrown) return char(RAISED) + thrown->detail;
  return char(RETURNED) + (written.empty() ? "null" : take_written());
}

std::string conclude_call_for_judge(const Thrown *thrown) {
  if (thrown) {
    take_written();
    open(Shape::LIST), write(std::vector{thrown->detail, thrown->message});
    write_json("null"), write_integer(thrown->error_class), close();
  }
  return conclude_call(nullptr);
}

std::string conclude_script(const Thrown *thrown) {
  if (thrown) return program_raised ? char(RAISED) + program_detail : char(FAILED) + thrown->detail;
  if (!has_ended) return char(FAILED) + std::string("the script returned early");
  return std::string(1, PASSED);
}

}  // namespace

void open(Shape shape) {
  bool is_key = keys_from != 0;
  if (shape == Shape::DICT && is_key) end_test(UNSUPPORTED, "a map cannot cross as a key");
  begin_item();
  if (shape == Shape::DICT) written += "{\"dict\":";
  if (shape == Shape::SET) written += is_key ? "{\"frozenset\":" : "{\"set\":";
  if (shape == Shape::LIST && is_key) written += "{\"tuple\":";
  closers.push_back(!written.empty() && written.back() == ':' ? "]}" : "]");
  written += '[';
  if (!is_key && (shape == Shape::SET || shape == Shape::KEYS)) keys_from = closers.size();
  if (closers.size() > 100) end_test(UNSUPPORTED, "the value nests deeper than 100 levels");
}

void close() {
  if (keys_from == closers.size()) keys_from = 0;
  written += closers.back();
  closers.pop_back();
}

void write_json(Text json) {
  begin_item();
  written += json;
}

void write_integer(__int128 number) {
  unsigned __int128 size = number < 0 ? -static_cast<unsigned __int128>(number) : number;
  unsigned long long high = size >> 64, low = size;
  Text sign = number < 0 ? "-" : "";
  char json[64];
  if (!high && number >= LLONG_MIN) sprintf(json, "%s%llu", sign, low);
  else sprintf(json, "{\"int\":[\"%s%llx%016llx\"]}", sign, high, low);
  write_json(json);
}

void write_float(double number) {
  if (std::isnan(number)) return write_json("NaN");
  if (std::isinf(number)) return write_json(number < 0 ? "-Infinity" : "Infinity");
  char json[32];
  sprintf(json, "%.16e", number);
  write_json(json);
}

// The loader marks bytes that are not UTF-8.
void write_text(Text text, size_t size) {
  write_json("\"");
  for (unsigned char byte : std::string_view(text, size)) {
    char escape[8];
    if (byte >= ' ' && byte != '"' && byte != '\\') written += byte;
    else written.append(escape, sprintf(escape, "\\u%04x", byte));
  }
  written += '"';
}

void write_type(const std::type_info &type) { write(name_of(type)); }

void write_opaque(const std::type_info &type) {
  write_json("{\"opaque\":[");
  write_type(type);
  written += ",true]}";
}

std::string take_written() {
  closers.clear();
  keys_from = 0;
  return std::exchange(written, {});
}

const Node &Node::as(Kind expected) const {
  if (kind != expected) end_test(UNSUPPORTED, "a value cannot cross as data");
  return *this;
}

const Node &Node::operator[](size_t index) const {
  return index < size() ? items[index] : as(OPAQUE);
}

size_t Node::size() const { return as(LIST).items.size(); }

void cannot_read(const std::type_info &type) {
  end_test(UNSUPPORTED, "a value of type " + name_of(type) + " cannot cross as data");
}

Text run_in_program(Test test, Text request) {
  numbers_any_types = request != nullptr;
  if (request) parsed = parse(request);
  return guarded(test, numbers_any_types ? conclude_call_for_judge : conclude_call);
}

const Node &request() { return parsed; }

Text run_in_judge(Test script) {
  numbers_any_types = true;
  has_ended = program_raised = false;
  assert_kind = FAILED;
  srand(1);  // as at the start of a process, so that every program meets the same inputs
  return guarded(script, conclude_script);
}

void begin_call(Index overload) { open(Shape::LIST), write_integer(overload); }

const Node &finish_call() {
  close();
  Text answer = ask_program(take_written().c_str());
  parsed = parse(answer);
  program_raised = parsed[2].kind != Node::NOTHING;
  if (program_raised) {
    program_detail = parsed[0][0].text;
    size_t error_class = std::min<size_t>(parsed[2].number, ERROR_CLASSES.size() - 1);
    ERROR_CLASSES[error_class].second(parsed[0][1].text.c_str());
  }
  return parsed;
}

void reach_end() { has_ended = true; }

int reach_end(long exit_code) {
  if (exit_code) end_test(FAILED, "the script returned " + std::to_string(exit_code));
  reach_end();
  return 0;
}

extern "C" void driftloop_connect(Text (*ask)(Text)) { ask_program = ask; }

extern "C" void driftloop_assert_failed(Text condition) {
  end_test(assert_kind, std::string("assertion failed: ") + condition);
}

}  // namespace driftloop
