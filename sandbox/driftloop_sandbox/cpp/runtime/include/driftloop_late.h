// Comes after a program that common.h would break, as <algorithm> does one with a global `count`.
// It holds only what the calls need, since its own names can clash with the program's too.

#include <any>
#include <cassert>
#include <climits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <typeinfo>
#include <variant>
#include <vector>

#include "../values.h"
#include "../candidate.h"
