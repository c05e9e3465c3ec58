FROM python:3.13-slim AS build
# Optional extras, such as "[otel,parquet]".
ARG EXTRAS=""
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY folding folding
COPY proxy proxy
COPY replay replay
# pip compiles the bytecode, which a read-only root could not keep.
RUN python -m venv --without-pip /opt/llmfold \
    && python -m pip --python /opt/llmfold/bin/python install --no-cache-dir ".${EXTRAS}"

FROM python:3.13-slim
COPY --from=build /opt/llmfold /opt/llmfold
# Any user id may create sessions here. Each session is then private to that user.
RUN install -d -m 1777 /data
ENV PATH="/opt/llmfold/bin:${PATH}" \
    HOME=/nonexistent \
    LLMFOLD_HOST=0.0.0.0 \
    LLMFOLD_OUTPUT_DIR=/data \
    LLMFOLD_LOG_FORMAT=json
USER 10001:10001
VOLUME /data
HEALTHCHECK --interval=15s --timeout=5s --start-period=15s CMD ["python", "-P", "-m", "proxy.probe"]
ENTRYPOINT ["llmfold"]
CMD ["serve"]
