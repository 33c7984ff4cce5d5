// Makes the program's function callable as tests call it, and declares how a test is run.
//
// A test's arguments are temporaries such as {3, 1}. These bind to no plain reference, and no
// template can forward them. So `candidate` is an object with the function's own parameter types.

namespace driftloop {

// Generated code follows the program, which may have redefined `int` or `long`.
using Index = long;
using Text = const char *;
using Test = void (*)();

// Each returns the kind of its reply as one byte, and then the body.
Text run_in_program(Test test, Text request);
Text run_in_judge(Test script);

// In the program's process, this is the judge's call: [which overload, its arguments...].
const Node &request();

// In the judge's process, the arguments are written between these two. The second returns
// [the value, the arguments afterwards], or throws what the program threw.
void begin_call(Index overload);
const Node &finish_call();

// A script calls one of these last, with what it returns.
void reach_end();
int reach_end(long exit_code);

// `expression, Keep()` writes the expression's value, and compiles even if that is void.
struct Keep {};
template <class T> void operator,(const T &value, Keep) { driftloop::write(value); }

// Each of these finds the parameters of a function: of any that has one overload, and then of the
// overloads that can be told apart.
struct Only {
  template <class R, class... A> static Types<A...> of(R (*)(A...));
  template <class R, class C, class... A> static Types<A...> of_member(R (C::*)(A...) const);
  template <class F> static auto of(const F &) -> decltype(of_member(&F::operator()));
};
struct Unary {
  template <class R, class A> static Types<A> of(R (*)(A));
};
struct Binary {
  template <class R, class A, class B> static Types<A, B> of(R (*)(A, B));
};
struct Ternary {
  template <class R, class A, class B, class C> static Types<A, B, C> of(R (*)(A, B, C));
};
struct TakingContainer {  // which tells it from a namesake in the C library, such as strlen
  template <class R, template <class...> class C, class... T, class... A>
  static Types<C<T...>, A...> of(R (*)(C<T...>, A...));
};
struct TakingReference {
  template <class R, class T, class... A> static Types<T &, A...> of(R (*)(T &, A...));
};

template <class A> struct Binding { using type = A; };
template <class A> struct Binding<A &> { using type = const A &; };
template <class A> constexpr bool is_changeable = !std::is_same_v<A, typename Binding<A>::type>;
template <class A> constexpr bool is_literal = std::is_array_v<std::remove_reference_t<A>>;

struct NoOverloads {
  static constexpr Index count = 0;
  template <class Undeducible> void operator()() const;  // only for `using` to name
  static void describe() {}
  static void serve(Index) {}
};

// This reaches templates and the overloads that were not found, if the arguments have types. It
// may leave string literals alone, since they would prefer a namesake in the C library.
template <class Entry, bool takes_literals> struct Forwarding : NoOverloads {
  template <class... A, class = std::enable_if_t<takes_literals || !(is_literal<A> || ...)>>
  auto operator()(A &&...all) const -> decltype(Entry::call((A &&)all...)) {
    return Entry::call((A &&)all...);
  }
};

template <class Entry, class Others, class... A> struct Overload : Others {
  static constexpr Index count = Others::count + 1;
  using Returned = decltype(Entry::call(std::declval<A>()...));

  using Others::operator();
  Returned operator()(typename Binding<A>::type... all) const {
    return Entry::call((A &&)all...);
  }

  // Writes [the returned type, [a parameter's type, whether the call can change it]...].
  static void describe() {
    Others::describe();
    open(Shape::LIST), write_type(typeid(std::decay_t<Returned>));
    ((open(Shape::LIST), write_type(typeid(A)), driftloop::write(is_changeable<A>), close()), ...);
    close();
  }

  static void serve(Index overload) {
    overload == Others::count ? answer(std::index_sequence_for<A...>()) : Others::serve(overload);
  }

  template <size_t... At> static void answer(std::index_sequence<At...>) {
    [](std::decay_t<A>... all) {
      open(Shape::LIST);
      Entry::call((A &&)all...), Keep();
      if (std::is_void_v<Returned>) write_json("null");
      open(Shape::LIST), ((is_changeable<A> ? driftloop::write(all) : write_json("null")), ...);
      close(), write_json("null"), close();
    }(read<std::decay_t<A>>(request()[At + 1])...);
  }
};

template <class Entry, class Others, class Parameters, class = void> struct IfCallable {
  using type = Others;
};
template <class Entry, class Others, class... A>
struct IfCallable<Entry, Others, Types<A...>, decltype(void(Entry::call(std::declval<A>()...)))> {
  using type = Overload<Entry, Others, A...>;
};

// Adds an overload for each start of the parameters that is enough, as the rest may have defaults.
template <class Entry, class Others, class Left, class... Taken>
struct Adding : IfCallable<Entry, Others, Types<Taken...>> {};
template <class Entry, class Others, class Next, class... Left, class... Taken>
struct Adding<Entry, Others, Types<Next, Left...>, Taken...>
    : Adding<Entry, typename IfCallable<Entry, Others, Types<Taken...>>::type, Types<Left...>,
             Taken..., Next> {};

template <class Entry, class Finder> using Found = decltype(Entry::template parameters<Finder>(0));

template <class Entry, class Others, class... Finders> struct Trying { using type = Others; };
template <class Entry, class Others, class First, class... Rest>
struct Trying<Entry, Others, First, Rest...>
    : Trying<Entry, typename Adding<Entry, Others, Found<Entry, First>>::type, Rest...> {};

template <class Entry, class Parameters = Found<Entry, Only>>
struct Overloads : Adding<Entry, NoOverloads, Parameters> {};
template <class Entry> struct Overloads<Entry, void> {
  using Rest = Forwarding<Entry, std::is_void_v<Found<Entry, TakingContainer>> &&
                                     std::is_void_v<Found<Entry, TakingReference>>>;
  using type =
      typename Trying<Entry, Rest, Unary, Binary, Ternary, TakingContainer, TakingReference>::type;
};

template <class Candidate> void describe() { open(Shape::LIST), Candidate::describe(), close(); }
template <class Candidate> void serve() { Candidate::serve(request()[0].number); }

}  // namespace driftloop
