# Search and training on CUDA. The torch wheel brings CUDA; the host brings the driver.
# Build from the repository's root: docker build -f docker/train.Dockerfile -t elnas:train .
FROM python:3.12.7-slim-bookworm AS build

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*

COPY . /src
RUN /src/docker/build.sh /src /wheels

FROM python:3.12.7-slim-bookworm

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends libexpat1 \
    && rm -rf /var/lib/apt/lists/*

COPY --from=build /wheels /src/docker/install.sh /src/
RUN /src/install.sh /opt/elnas "$(echo /src/*.whl)[train]" \
    && useradd --create-home --uid 10001 --groups video elnas

ENV PATH=/opt/elnas/bin:$PATH XDG_CACHE_HOME=/data/.cache
USER 10001
WORKDIR /data
ENTRYPOINT ["elnas"]
CMD ["doctor"]
