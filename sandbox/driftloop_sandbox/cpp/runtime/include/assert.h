// Stands in for the C library's header. A failure here ends one test, and not the process.
// A test script cannot switch it off.

#undef assert
#if defined(NDEBUG) && !defined(DRIFTLOOP_JUDGE)
#define assert(...) ((void)0)
#else
#define assert(...) \
  (static_cast<bool>(__VA_ARGS__) ? (void)0 : driftloop_assert_failed(#__VA_ARGS__))
#endif

#ifndef DRIFTLOOP_ASSERT_H
#define DRIFTLOOP_ASSERT_H
extern "C" [[noreturn]] void driftloop_assert_failed(const char *condition);
#endif
