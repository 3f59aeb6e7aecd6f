# Runtime for any CPU, without torch.
# Build from the repository's root: docker build -f docker/cpu.Dockerfile -t elnas:cpu .
ARG BASE_IMAGE=debian:bookworm-slim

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

COPY --from=build /wheels /src/docker/install.sh /src/docker/add-user.sh /src/
RUN /src/install.sh /opt/elnas "$(echo /src/*.whl)[mqtt]" && /src/add-user.sh

ENV PATH=/opt/elnas/bin:$PATH XDG_CACHE_HOME=/data/.cache
USER 10001
WORKDIR /data
ENTRYPOINT ["elnas"]
CMD ["doctor"]
