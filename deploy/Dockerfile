# From the repository's root: docker build -f deploy/Dockerfile -t kernel-zoo .
# For a GPU worker, add --build-arg EXTRAS=cuda12 or cuda13, to fit the host's driver.
# A GPU below compute capability 7.5 needs cuda12.
FROM python:3.12-slim

ARG EXTRAS=postgres
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/requirements/dev.txt "/source[${EXTRAS}]"

RUN useradd --system --create-home zoo && install -d -o zoo -m 700 /data
USER zoo
WORKDIR /data
ENV ZOO_DATA_DIR=/data
VOLUME /data

EXPOSE 8000
CMD ["kernel-zoo", "serve", "--host", "0.0.0.0"]
