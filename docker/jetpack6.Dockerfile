# Runtime for Orin on JetPack 6.1 and 6.2, without torch.
# Build from the repository's root: docker build -f docker/jetpack6.Dockerfile -t elnas:jetpack6 .
FROM nvcr.io/nvidia/l4t-jetpack:r36.4.0 AS build

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY . /src
RUN /src/docker/build.sh /src /wheels

FROM nvcr.io/nvidia/l4t-jetpack:r36.4.0

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends libexpat1 python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY --from=build /wheels /src/docker/install.sh /src/
# Importing TensorRT needs libraries that the host mounts at run time, so only look for it here.
RUN /src/install.sh /opt/elnas "$(echo /src/*.whl)[jetpack6]" --system-site-packages \
    && /opt/elnas/bin/python -c "import importlib.util; assert importlib.util.find_spec('tensorrt'), 'no TensorRT bindings'" \
    && useradd --create-home --uid 10001 --groups video elnas

ENV PATH=/opt/elnas/bin:$PATH XDG_CACHE_HOME=/data/.cache
USER 10001
WORKDIR /data
ENTRYPOINT ["elnas"]
CMD ["doctor"]
