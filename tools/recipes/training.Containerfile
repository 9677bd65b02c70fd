# A training image with Braid built in. BASE is a Debian or Ubuntu image with NCCL 2.28.7 or later.
#   podman build -f tools/recipes/training.Containerfile --build-arg BASE=IMAGE -t training dist
ARG BASE
FROM $BASE
COPY braid-nccl_*.deb /tmp/
RUN dpkg --install /tmp/braid-nccl_*.deb && rm /tmp/braid-nccl_*.deb
ENV NCCL_ENV_PLUGIN=braid NCCL_DEBUG=WARN
# Fails the build unless the image's NCCL loads Braid.
RUN braid try --as-is --connect-only
