# From the repository's root: docker build --file deploy/Dockerfile --tag roadwatch .
FROM python:3.11.13-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/roadwatch \
    && /opt/roadwatch/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/roadwatch /opt/roadwatch
RUN useradd --uid 10001 --no-create-home roadwatch && install -d -o roadwatch /site
# Numba keeps compiled code beside the source by default, where this user cannot write.
ENV PATH=/opt/roadwatch/bin:$PATH NUMBA_CACHE_DIR=/tmp/numba HOME=/tmp PYTHONUNBUFFERED=1
USER 10001
WORKDIR /site
ENTRYPOINT ["roadwatch"]
CMD ["--help"]
