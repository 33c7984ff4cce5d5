# docker build -t driftloop .                          x86-64 with AVX2 (x86-64-v3), or arm64 from Armv8.2
# docker build -t driftloop --build-arg CUDA=12.6.3 .    then: docker run --gpus all
# docker build -t driftloop --build-arg LANGUAGES=all .  also runs JavaScript, TypeScript and C++

ARG CUDA=
ARG BASE=docker.io/library/debian:bookworm-slim
ARG CUDA_BUILD_BASE=${CUDA:+docker.io/nvidia/cuda:${CUDA}-devel-ubuntu24.04}
ARG CUDA_BASE=${CUDA:+docker.io/nvidia/cuda:${CUDA}-runtime-ubuntu24.04}

FROM ${CUDA_BUILD_BASE:-$BASE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends \
    ca-certificates cmake g++ ninja-build python3-dev python3-venv
RUN python3 -m venv /opt/driftloop
ENV PATH=/opt/driftloop/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/src/constraints.txt
WORKDIR /src
COPY constraints.txt llama.cmake ./

# Left alone, llama.cpp would use every instruction that the building machine has.
ARG X86_FLAGS="-DGGML_SSE42=ON -DGGML_AVX=ON -DGGML_AVX2=ON -DGGML_BMI2=ON -DGGML_FMA=ON -DGGML_F16C=ON"
ARG ARM_FLAGS="-DGGML_CPU_ARM_ARCH=armv8.2-a+dotprod+fp16"
ARG CPU_FLAGS
# With VMM, llama.cpp would link the GPU's driver, and could not even convert a model without --gpus.
ARG GPU_FLAGS="-DGGML_CUDA=ON -DGGML_CUDA_NO_VMM=ON -DCMAKE_CUDA_ARCHITECTURES=75;80;86;89;90"
ARG CUDA
RUN if [ "$(uname -m)" = aarch64 ]; then cpu=${CPU_FLAGS:-$ARM_FLAGS}; else cpu=${CPU_FLAGS:-$X86_FLAGS}; fi \
    && CMAKE_ARGS="-DGGML_NATIVE=OFF -DLLAVA_BUILD=OFF -DCMAKE_PROJECT_llama.cpp_INCLUDE=/src/llama.cmake $cpu ${CUDA:+$GPU_FLAGS}" \
    CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) \
    pip install --no-binary llama-cpp-python llama-cpp-python

# Only the encoder uses torch, and its default build brings gigabytes of CUDA.
ARG TORCH_FROM="--index-url https://download.pytorch.org/whl/cpu"
RUN pip install --no-deps $TORCH_FROM torch

COPY . .
RUN pip install .

FROM ${CUDA_BASE:-$BASE}
# Three of HumanEvalPack's C++ tasks use Boost or OpenSSL.
ARG LANGUAGES=
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libgomp1 libseccomp2 python3 \
        ${LANGUAGES:+g++ libboost-dev libssl-dev nodejs} \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --home-dir /tmp driftloop \
    && install --directory --owner driftloop /models /cache /socket
COPY --from=build /opt/driftloop /opt/driftloop
ENV PATH=/opt/driftloop/bin:$PATH HF_HOME=/models HF_HUB_OFFLINE=1 DRIFTLOOP_CACHE_DIR=/cache
ARG CUDA
ENV DRIFTLOOP_GPU_LAYERS=${CUDA:+-1}
USER 10001
WORKDIR /tmp
HEALTHCHECK --interval=15s --timeout=10s --start-period=10m CMD ["driftloop", "health"]
ENTRYPOINT ["driftloop"]
CMD ["serve"]
