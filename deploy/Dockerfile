# For x86 machines. From the checkout:
#   docker build -f deploy/Dockerfile -t fracas:current .
# With CUDA, add:
#   --build-arg TARGET=cuda --build-arg BASE=nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04
ARG BASE=ubuntu:22.04
FROM ${BASE}
ARG TARGET=cpu

COPY deploy/image /opt/fracas/image
RUN /opt/fracas/image/prepare.sh "${TARGET}"

ENV PATH=/opt/fracas/venv/bin:${PATH} \
    LANG=C.UTF-8 \
    XDG_DATA_HOME=/var/lib \
    FRACAS_WEIGHTS=/opt/fracas/weights \
    FRACAS_HEALTH_URL={http,https}://127.0.0.1:8470/healthz

WORKDIR /opt/fracas
COPY pyproject.toml README.md ./
COPY benchmarks benchmarks
COPY export export
COPY runtime runtime
RUN image/install-fracas.sh

HEALTHCHECK --start-period=1m --interval=30s --timeout=10s \
    CMD curl --silent --insecure --noproxy '*' "${FRACAS_HEALTH_URL}" | grep -q '"status":"ok"'
ENTRYPOINT ["fracas"]
CMD ["run", "--config", "/etc/fracas/fracas.yaml"]
