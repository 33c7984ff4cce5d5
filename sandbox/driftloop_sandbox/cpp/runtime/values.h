// Writes values in the tagged JSON of codec.py, and reads back what it wrote.

namespace driftloop {

enum class Shape { LIST, SET, DICT, KEYS };

// These append to the reply. Within a SET or KEYS, lists go as Python's immutable tuples.
void open(Shape shape);
void close();
void write_json(const char *json);
void write_integer(__int128 number);
void write_float(double number);
void write_text(const char *text, size_t size);
void write_opaque(const std::type_info &type);
void write_type(const std::type_info &type);
std::string take_written();

// A script must get back the very type that an `any` held, so then its number goes with it.
extern bool numbers_any_types;

// A node is one part of parsed JSON. Reading the wrong kind from it ends the test.
struct Node {
  enum Kind { NOTHING, NUMBER, TEXT, LIST, OPAQUE } kind = NOTHING;
  long double number = 0;
  std::string text;
  std::vector<Node> items;

  const Node &as(Kind expected) const;
  const Node &operator[](size_t index) const;
  size_t size() const;
};
[[noreturn]] void cannot_read(const std::type_info &type);

template <class T, template <class> class Trait, class = void> constexpr bool has = false;
template <class T, template <class> class Trait>
constexpr bool has<T, Trait, std::void_t<Trait<T>>> = true;

// Only containers without repeated keys say whether an insertion took place.
template <class T> using Unique = typename T::insert_return_type;
template <class T> using Mapped = typename T::mapped_type;
template <class T> using Members = decltype(std::begin(std::declval<const T &>()));
template <class T> using Insertion =
    decltype(std::declval<T>().insert(std::declval<T>().end(), *std::declval<T>().end()));
template <class T> using Parts = decltype(std::tuple_size<T>::value);
template <class T> using Alternatives = decltype(std::variant_size<T>::value);
template <class T> using Optional = decltype(std::declval<T>().value_or(*std::declval<T>()));
template <class T> using Any = decltype(std::declval<T>().type() == typeid(int));

template <class T> constexpr bool is_text = std::is_convertible_v<T, std::string_view>;
template <class T> constexpr bool is_integer = std::is_integral_v<T> || std::is_same_v<T, __int128>;

template <class... T> struct Types {};
using HeldByAny = Types<int, double, std::string, const char *, char, bool, float, long, long long,
                        unsigned, unsigned long, std::vector<int>, std::vector<std::string>>;
using std::any_cast;  // Boost's is then found through its argument

template <class T> void write(const T &value);
template <class T> T read(const Node &node);

template <class T, class First, class... Rest>
void write_any(const T &value, Types<First, Rest...>) {
  if (const First *held = any_cast<First>(&value)) {
    if (!numbers_any_types) return driftloop::write(*held);
    open(Shape::LIST), write_integer(sizeof...(Rest)), driftloop::write(*held), close();
  } else if constexpr (sizeof...(Rest) > 0) {
    driftloop::write_any(value, Types<Rest...>());
  } else {
    value.type() == typeid(void) ? write_json("null") : write_opaque(value.type());
  }
}

template <class T, class First, class... Rest> T read_any(const Node &node, Types<First, Rest...>) {
  if (node[0].number == sizeof...(Rest)) return T(read<First>(node[1]));
  if constexpr (sizeof...(Rest) > 0) return read_any<T>(node, Types<Rest...>());
  cannot_read(typeid(T));
}

template <class T> void write(const T &value) {
  if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, std::vector<bool>::reference>) {
    write_json(value ? "true" : "false");
  } else if constexpr (std::is_same_v<T, char>) {
    write_text(&value, 1);
  } else if constexpr (is_integer<T> || std::is_enum_v<T>) {
    write_integer(static_cast<__int128>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    write_float(value);
  } else if constexpr (std::is_null_pointer_v<T> || std::is_same_v<T, std::nullopt_t> ||
                       std::is_same_v<T, std::monostate>) {
    write_json("null");
  } else if constexpr (is_text<T>) {
    if constexpr (std::is_pointer_v<T>)
      if (!value) return write_json("null");
    std::string_view text = value;
    write_text(text.data(), text.size());
  } else if constexpr (has<T, Unique> && has<T, Mapped>) {
    open(Shape::DICT), open(Shape::KEYS);
    for (const auto &entry : value) driftloop::write(entry.first);
    close(), open(Shape::LIST);
    for (const auto &entry : value) driftloop::write(entry.second);
    close(), close();
  } else if constexpr (has<T, Members>) {
    open(has<T, Unique> ? Shape::SET : Shape::LIST);
    for (const auto &member : value) driftloop::write(member);
    close();
  } else if constexpr (has<T, Parts>) {
    open(Shape::LIST);
    std::apply([](const auto &...parts) { (driftloop::write(parts), ...); }, value);
    close();
  } else if constexpr (has<T, Optional>) {
    value ? driftloop::write(*value) : write_json("null");
  } else if constexpr (has<T, Alternatives>) {
    std::visit([](const auto &held) { driftloop::write(held); }, value);
  } else if constexpr (has<T, Any>) {
    driftloop::write_any(value, HeldByAny());
  } else {
    write_opaque(typeid(T));
  }
}

template <class T, size_t... At> T read_parts(const Node &node, std::index_sequence<At...>) {
  return T{read<std::decay_t<std::tuple_element_t<At, T>>>(node[At])...};
}

template <class T> T read(const Node &node) {
  if constexpr (std::is_void_v<T>) {
    return;
  } else if constexpr (std::is_same_v<T, char>) {
    return node.as(Node::TEXT).text[0];
  } else if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<T>(node.as(Node::NUMBER).number);
  } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>) {
    return node.as(Node::TEXT).text;
  } else if constexpr (std::is_same_v<T, const char *> || std::is_same_v<T, char *>) {
    return node.kind == Node::NOTHING ? nullptr
                                      : __builtin_strdup(node.as(Node::TEXT).text.c_str());
  } else if constexpr (has<T, Unique> && has<T, Mapped>) {
    T map;
    for (size_t at = 0; at < node[0].size(); at++)
      map.emplace(read<typename T::key_type>(node[0][at]), read<Mapped<T>>(node[1][at]));
    return map;
  } else if constexpr (has<T, Parts>) {
    return read_parts<T>(node, std::make_index_sequence<std::tuple_size_v<T>>());
  } else if constexpr (has<T, Insertion>) {
    T members;
    for (size_t at = 0; at < node.size(); at++)
      members.insert(members.end(), read<typename T::value_type>(node[at]));
    return members;
  } else if constexpr (has<T, Optional>) {
    return node.kind == Node::NOTHING ? T() : T(read<typename T::value_type>(node));
  } else if constexpr (has<T, Any>) {
    return node.kind == Node::NOTHING ? T() : read_any<T>(node, HeldByAny());
  } else {
    cannot_read(typeid(T));
  }
}

}  // namespace driftloop
