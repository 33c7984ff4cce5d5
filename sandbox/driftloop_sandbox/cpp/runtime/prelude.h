// Comes before every program and test script, precompiled.

#include <bits/stdc++.h>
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
#define DRIFTLOOP_WRITABLE(...)           \
  DRIFTLOOP_INSTANCE class __VA_ARGS__;   \
  DRIFTLOOP_INSTANCE void driftloop::write(const __VA_ARGS__ &); \
  DRIFTLOOP_INSTANCE __VA_ARGS__ driftloop::read<__VA_ARGS__>(const driftloop::Node &);
#define DRIFTLOOP_VECTOR(...)                                            \
  DRIFTLOOP_INSTANCE class std::allocator<__VA_ARGS__>;                  \
  DRIFTLOOP_WRITABLE(std::vector<__VA_ARGS__>)                           \
  DRIFTLOOP_INSTANCE void std::sort(std::vector<__VA_ARGS__>::iterator,  \
                                    std::vector<__VA_ARGS__>::iterator);

DRIFTLOOP_VECTOR(int)
DRIFTLOOP_VECTOR(long long)
DRIFTLOOP_VECTOR(float)
DRIFTLOOP_VECTOR(double)
DRIFTLOOP_VECTOR(std::string)
DRIFTLOOP_VECTOR(std::vector<int>)
DRIFTLOOP_WRITABLE(std::set<int>)
DRIFTLOOP_WRITABLE(std::map<int, int>)
DRIFTLOOP_WRITABLE(std::map<char, int>)
DRIFTLOOP_WRITABLE(std::map<std::string, int>)
