// Takes the place of common.h for a source that needs more of the standard library.

#include <bits/stdc++.h>

#include "common.h"
