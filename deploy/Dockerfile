# From the top of the repository: docker build --file deploy/Dockerfile --tag afterscore .

FROM python:3.12-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY afterscore afterscore
COPY monitor monitor
COPY migrations migrations
COPY docs/runbooks docs/runbooks
RUN python -m venv /opt/afterscore \
    && /opt/afterscore/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres,mysql,trino]"

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home --home-dir /var/lib/afterscore afterscore
COPY --from=build /opt/afterscore /opt/afterscore
ENV PATH=/opt/afterscore/bin:$PATH
ENV AFTERSCORE_CONFIG=/etc/afterscore/afterscore.yaml
USER 10001
WORKDIR /var/lib/afterscore
EXPOSE 19464
HEALTHCHECK --interval=10s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:19464/-/healthy', timeout=5)"]
ENTRYPOINT ["afterscore"]
CMD ["serve", "--listen", "0.0.0.0:19464", "--log-format", "json"]
