# Any Debian-like image with Python 3.11 or newer and its venv module will do.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY migrations migrations
RUN python3 -m venv /opt/coverset \
    && /opt/coverset/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM ${BASE_IMAGE}
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data --shell /usr/sbin/nologin coverset \
    && install -d -o coverset -g coverset -m 0750 /data
COPY --from=build /opt/coverset /opt/coverset
ENV PATH="/opt/coverset/bin:${PATH}" \
    PYTHONUNBUFFERED=1 \
    COVERSET_DATABASE_URL=sqlite:////data/coverset.db
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# http.client rather than urllib, which would follow a proxy named in the environment.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["coverset"]
# Refuses to start without COVERSET_ADMIN_KEY, since this address is reachable from outside.
CMD ["serve", "--host", "0.0.0.0"]
