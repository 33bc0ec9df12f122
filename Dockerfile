FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md .ci/constraints.txt ./
COPY dashboard dashboard
COPY sessions_app sessions_app
COPY workers workers
COPY static static
COPY templates templates
RUN python -m venv /opt/turnwatch \
 && /opt/turnwatch/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim-bookworm
# Agents' commands run in this image. Build yours on top of it, with what your projects need.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends bubblewrap git git-lfs \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --create-home --uid 10001 turnwatch \
 && install --directory --owner turnwatch --mode 700 /data /workspaces /workspaces/projects \
 && ln --symbolic /opt/turnwatch/bin/turnwatch /usr/local/bin/turnwatch
COPY --from=build /opt/turnwatch /opt/turnwatch
USER turnwatch
WORKDIR /home/turnwatch
ENV TURNWATCH_DATA_DIR=/data \
    TURNWATCH_WORKSPACES_DIR=/workspaces/scratch
EXPOSE 8000
CMD ["turnwatch", "up", "--host", "0.0.0.0"]
