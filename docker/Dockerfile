# Three images, by --target: cpu (the default), cuda and jetson. Build from the top of the tree.
# All run on Debian 13. NVIDIA's images are used only to compile the CUDA module and to supply cuBLASLt.
# NVIDIA's container toolkit brings the driver.
ARG BASE_IMAGE=debian:trixie-slim
ARG CUDA_IMAGE=nvidia/cuda:13.0.0-devel-ubuntu24.04
ARG JETSON_IMAGE=nvcr.io/nvidia/l4t-jetpack:r36.4.0

FROM ${BASE_IMAGE} AS build
COPY . /src
RUN /src/run build -DFOVEA_CUDA=OFF -DFOVEA_TESTS=OFF \
    && cmake --install /src/build --prefix /out --strip

FROM ${CUDA_IMAGE} AS cuda-module
# Such as "90a" or "80;89". Empty means every supported GPU.
ARG FOVEA_CUDA_ARCHS=
COPY . /src
RUN /src/docker/cuda_module.sh /out

FROM ${JETSON_IMAGE} AS jetson-module
ARG FOVEA_CUDA_ARCHS=87
COPY . /src
RUN /src/docker/cuda_module.sh /out

FROM ${BASE_IMAGE} AS runtime
# Versions are left open, so that each build has Debian's latest fixes to the decoders.
# hadolint ignore=DL3008
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates libavcodec61 libavformat61 libcurl4t64 libheif1 libheif-plugin-dav1d \
        libheif-plugin-libde265 libjansson4 libjpeg62-turbo libjxl0.11 libmicrohttpd12t64 libnetpbm11t64 \
        libopenjp2-7 libpng16-16t64 libsodium23 libswscale8 libtiff6 libutf8proc3 libwebp7 libwebpdemux2 \
        libyaml-0-2 libzmq5 \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --groups video --home-dir /cache fovea \
    && install -d -o fovea -g fovea /cache
COPY --from=build /out /usr/local
# Listening on every interface still takes --insecure or CURVE keys, which is the operator's choice.
# The HTTP API stays off until --api 0.0.0.0:8000 asks for it, with --api-key-file or --insecure.
ENV HF_HOME=/cache FOVEA_BIND=tcp://*:5555 FOVEA_HTTP=0.0.0.0:8080
USER 10001
EXPOSE 5555 8000 8080
HEALTHCHECK --interval=10s --timeout=3s --start-period=10m CMD ["bash", "-c", \
    "exec 3<>/dev/tcp/127.0.0.1/${FOVEA_HTTP##*:} && printf 'GET /readyz HTTP/1.0\\r\\n\\r\\n' >&3 && grep -q '^HTTP/1.. 200' <&3"]
ENTRYPOINT ["fovea"]
CMD ["serve"]

FROM runtime AS cuda
COPY --from=cuda-module /out /usr/local
ENV FOVEA_DEVICE=cuda NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility,video

FROM runtime AS jetson
COPY --from=jetson-module /out /usr/local
ENV FOVEA_CONFIG=/usr/local/share/fovea/profiles/edge.yaml \
    NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=all

FROM runtime AS cpu
