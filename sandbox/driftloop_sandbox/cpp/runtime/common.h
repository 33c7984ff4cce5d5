// Comes before a program or a test script, precompiled.
//
// The compiler instantiates what a header's inline functions use anew for each program. That takes
// three times as long with all the standard headers, so the rarer ones are left to whole.h.

#include <algorithm>
#include <any>
#include <array>
#include <bitset>
#include <cassert>
#include <cctype>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <deque>
#include <functional>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <limits>
#include <list>
#include <map>
#include <numeric>
#include <optional>
#include <queue>
#include <set>
#include <sstream>
#include <stack>
#include <stdexcept>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <variant>
#include <vector>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "values.h"
#include "candidate.h"

// Most of the time of compiling a small program goes to these, so the runtime holds their code.
#ifndef DRIFTLOOP_INSTANCE
#define DRIFTLOOP_INSTANCE extern template
#endif
#define DRIFTLOOP_CONTAINER(...) \
  DRIFTLOOP_INSTANCE class __VA_ARGS__; \
  DRIFTLOOP_INSTANCE void driftloop::write(const __VA_ARGS__ &); \
  DRIFTLOOP_INSTANCE __VA_ARGS__ driftloop::read<__VA_ARGS__>(const driftloop::Node &);
#define DRIFTLOOP_VECTOR(T) \
  DRIFTLOOP_INSTANCE class std::allocator<T>; \
  DRIFTLOOP_CONTAINER(std::vector<T>) \
  DRIFTLOOP_INSTANCE void std::sort(std::vector<T>::iterator, std::vector<T>::iterator);

DRIFTLOOP_INSTANCE class std::basic_string<char16_t>;
DRIFTLOOP_INSTANCE class std::basic_string<char32_t>;
DRIFTLOOP_VECTOR(int)
DRIFTLOOP_VECTOR(long long)
DRIFTLOOP_VECTOR(float)
DRIFTLOOP_VECTOR(double)
DRIFTLOOP_VECTOR(std::string)
DRIFTLOOP_VECTOR(std::vector<int>)
DRIFTLOOP_CONTAINER(std::set<int>)
DRIFTLOOP_CONTAINER(std::map<int, int>)
DRIFTLOOP_CONTAINER(std::map<char, int>)
DRIFTLOOP_CONTAINER(std::map<std::string, int>)
