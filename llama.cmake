# install.py has llama.cpp's build read this. driftloop loads only libllama and ggml, but
# llama-cpp-python forces on the library of llama.cpp's own tools, which takes longer than both.
set(LLAMA_BUILD_COMMON OFF)

# Each of libllama's sources would parse these again.
if(NOT MSVC)
    cmake_language(DEFER CALL target_precompile_headers llama PRIVATE
        <algorithm> <array> <functional> <map> <memory> <set> <sstream> <string> <unordered_map>
        <unordered_set> <vector>)
endif()
