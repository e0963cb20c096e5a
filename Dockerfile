# Runs as a MONAI Application Package by default, and as any `reliomics` command when given one, such as `serve`.
# docs/container.md describes the arguments.

# Any image with Python 3.11 to 3.13, its venv module, and glibc 2.35 or later.
ARG BASE_IMAGE=python:3.11-slim-bookworm
FROM ${BASE_IMAGE}

# cpu or gpu.
ARG VARIANT=cpu
# The URL of PyTorch's index of CPU builds, or of builds for one CUDA version. If empty, pip's default index is used.
ARG TORCH_INDEX=
# Settings for a package mirror. pip reads them during the build, and they are not kept in the image's environment.
ARG PIP_INDEX_URL
ARG PIP_FIND_LINKS
ARG PIP_CERT

ENV PATH=/opt/reliomics/bin:${PATH}

COPY constraints.txt app/requirements.txt /tmp/build/
RUN case "${VARIANT}" in cpu | gpu) ;; *) echo "VARIANT must be cpu or gpu" >&2; exit 2 ;; esac \
    && python3 -m venv /opt/reliomics \
    && pip install --no-cache-dir --constraint /tmp/build/constraints.txt ${TORCH_INDEX:+--index-url "${TORCH_INDEX}"} torch \
    && if [ "${VARIANT}" = gpu ]; then \
        python -c "import sys, torch; torch.version.cuda or sys.exit('VARIANT=gpu, but this torch has no CUDA')"; \
    fi \
    && pip install --no-cache-dir --constraint /tmp/build/constraints.txt --requirement /tmp/build/requirements.txt \
    && python -c pass  # Holoscan creates its symbolic links at the first start of Python, which requires root

# numba's cache key includes the CPU, so the kernels are compiled for each x86-64 level that the build host supports.
# The entry point selects the highest level that the runtime host supports. Without the entry point, the lowest is used.
ENV RELIOMICS_VARIANT=${VARIANT} \
    NUMBA_CPU_NAME=x86-64-v2 \
    NUMBA_CPU_FEATURES="" \
    NUMBA_CACHE_DIR=/var/cache/reliomics/numba \
    MPLCONFIGDIR=/var/cache/reliomics/matplotlib

# The key also includes each source file's mtime. An image stores whole seconds, so `touch` truncates the mtimes first.
# The caches and the MAP's input and output directories are world-writable, because a MAP's runner chooses the UID.
COPY . /tmp/build/
RUN pip install --no-cache-dir --no-deps /tmp/build \
    && package="$(python -c 'import reliomics; print(reliomics.__path__[0])')" \
    && find "${package}" -name '*.py' -exec touch --date="@$(date +%s)" {} + \
    && python -m compileall -q -f "${package}" \
    && install -m 755 -t /usr/local/bin /tmp/build/deploy/cpu-levels /tmp/build/deploy/entrypoint \
    && for level in $(cpu-levels | tee /etc/reliomics-cpu-levels); do \
        NUMBA_CPU_NAME="${level}" python -c "import reliomics.features as f; f.compile_kernels(include_optional=True)" || exit; \
    done \
    && reliomics demo --output /tmp/demo \
    && install -D -m 644 -t /opt/holoscan/app "${package}/app/__main__.py" \
    && cp -r "${package}/models" /opt/holoscan/models \
    && install -D -m 644 -t /etc/holoscan /tmp/build/deploy/app.json /tmp/build/deploy/pkg.json \
    && install -D -m 644 -t /var/holoscan /tmp/build/app.yaml \
    && useradd --uid 1000 --non-unique --create-home reliomics \
    && install -d -m 1777 /var/holoscan/input /var/holoscan/output \
    && install -d -m 700 -o reliomics -g reliomics /var/spool/reliomics \
    && chmod -R a+rX /opt/holoscan "${package}" \
    && chmod -R a+rwX /var/cache/reliomics \
    && rm -rf /tmp/build /tmp/demo

ENV HOLOSCAN_APPLICATION=/opt/holoscan/app \
    HOLOSCAN_INPUT_PATH=/var/holoscan/input \
    HOLOSCAN_OUTPUT_PATH=/var/holoscan/output \
    HOLOSCAN_MODEL_PATH=/opt/holoscan/models \
    HOLOSCAN_WORKDIR=/var/holoscan \
    HOLOSCAN_CONFIG_PATH=/var/holoscan/app.yaml \
    HOLOSCAN_APP_MANIFEST_PATH=/etc/holoscan/app.json \
    HOLOSCAN_PKG_MANIFEST_PATH=/etc/holoscan/pkg.json \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    RELIOMICS_SPOOL=/var/spool/reliomics

LABEL org.opencontainers.image.title="Reliomics" \
    org.opencontainers.image.description="Radiomic features and survival risk, with the uncertainty of the tumour outline"

USER 1000:1000
WORKDIR /var/holoscan
EXPOSE 11112
ENTRYPOINT ["/usr/local/bin/entrypoint"]
