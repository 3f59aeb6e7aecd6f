# Runtime for Orin on JetPack 6.1 and 6.2, without torch.
# Build from the repository's root: docker build -f docker/jetpack6.Dockerfile -t elnas:jetpack6 .
ARG BASE_IMAGE=nvcr.io/nvidia/l4t-jetpack:r36.4.0

FROM $BASE_IMAGE AS with-python

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libexpat1 python3-venv \
    && rm -rf /var/lib/apt/lists/*

FROM with-python AS build

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev python3-dev \
    && rm -rf /var/lib/apt/lists/*

COPY . /src
RUN /src/docker/build.sh /src /wheels

FROM with-python

# The number of the host's render group, which owns the GPU's device files.
ARG RENDER_GID=104

COPY --from=build /wheels /src/docker/install.sh /src/docker/add-user.sh /src/
# Importing TensorRT needs libraries that the host mounts at run time, so only look for it here.
RUN /src/install.sh /opt/elnas "$(echo /src/*.whl)[jetpack6,mqtt]" --system-site-packages \
    && /opt/elnas/bin/python -c "import importlib.util; assert importlib.util.find_spec('tensorrt'), 'no TensorRT bindings'" \
    && /opt/elnas/bin/python -c "from elnas.runtime.backends.cuda.compiler import Compiler; Compiler()" \
    && /src/add-user.sh "$RENDER_GID"

ENV PATH=/opt/elnas/bin:$PATH XDG_CACHE_HOME=/data/.cache
USER 10001
WORKDIR /data
ENTRYPOINT ["elnas"]
CMD ["doctor"]
