# Built from the repository's root: see compose.yaml and compose.jetson.yaml.
ARG BOARD=x86
# CUDA's libraries and TensorRT come from pip, where pyproject.toml pins them with ONNX Runtime.
ARG X86_IMAGE=nvidia/cuda:13.0.1-base-ubuntu24.04
# This must match the Jetson's release, which is in /etc/nv_tegra_release.
ARG JETSON_IMAGE=nvcr.io/nvidia/l4t-jetpack:r36.4.0

FROM ${X86_IMAGE} AS x86

FROM ${JETSON_IMAGE} AS jetson
# pip keeps JetPack's ONNX Runtime and OpenCV only if the kernel's release contains "tegra".
RUN uname -r | grep -q tegra || { echo "build this image on a Jetson" >&2; exit 1; }

FROM ${BOARD}
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3-venv \
        gstreamer1.0-tools gstreamer1.0-plugins-base gstreamer1.0-plugins-good \
        fontconfig fonts-dejavu-core fonts-wqy-microhei \
    && rm -rf /var/lib/apt/lists/*
ARG EXTRAS=mqtt,fleet
ARG GPU_EXTRA=tensorrt
ARG JETSON_INDEX
RUN --mount=target=/source /source/deploy/install-environment /opt/owcl/venv
# A new volume takes its owner and mode from these folders.
RUN useradd --uid 6925 --user-group --groups video --home-dir /var/cache/owcl owcl \
    && install -d -m 700 -o owcl -g owcl /var/lib/owcl /var/cache/owcl /var/backups/owcl

USER owcl
ENV PATH=/opt/owcl/venv/bin:$PATH OWCL_CONFIG=/etc/owcl/owcl.toml
# The first start on TensorRT builds an engine.
HEALTHCHECK --start-period=30m CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:9925/health', timeout=10)"]
ENTRYPOINT ["owcl"]
CMD ["run", "--no-print", "--host", "0.0.0.0"]
